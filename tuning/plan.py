"""Ablation plans: named variants of a base config, checked before any work."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hcan.config import Config, LossConfig, flatten
from hcan.errors import UserError
from hcan.files import read_yaml
from hcan.presets import allow_named
from tuning.record import Variant
from tuning.space import SHIPPED, check_variable, is_idle

SHIPPED_PLANS = {
    "default": SHIPPED / "ablation.yaml",
    "fine": SHIPPED / "ablation_fine.yaml",
    "plugins": SHIPPED / "ablation_plugins.yaml",
}
REFERENCE = "full"
MAX_NAME_LENGTH = 100
SLIGHT_WEIGHT = 0.02  # of a loss term, where cross-entropy has 1


def plan_file(argument: str) -> Path:
    path = Path(argument).expanduser()
    if not path.is_file() and argument not in SHIPPED_PLANS:
        raise UserError(f"--plan {argument}: no such file. The shipped plans are {', '.join(SHIPPED_PLANS)}.")
    return path if path.is_file() else SHIPPED_PLANS[argument]


def _read(path: Path) -> tuple[list[str], dict[str, Any]]:
    entries = read_yaml(path)
    hosts = entries.pop("hosts") if isinstance(entries.get("hosts"), list) else []
    return [str(beside if (beside := path.parent / str(host)).is_file() else host) for host in hosts], entries


def hosts_in(path: Path) -> list[str]:
    """The base configs of a plan that has several, each as --config takes it."""
    return _read(path)[0]


def load_plan(path: Path, *bases: Config) -> list[Variant]:
    """A reference comes before its variants.

    It is the one without changes, which is added if the plan has none. In a plan with hosts, it is the first.
    """
    (hosts, entries), variants = _read(path), []
    titles = [base.model.backbone_title for base in bases]
    if len(set(titles)) < len(titles):
        titles = [Path(host).stem for host in hosts]
    for base, title in zip(bases, titles, strict=True):
        own = [variant for name, entry in entries.items() for variant in _expand(str(name), entry, base, path)]
        if hosts:
            variants += [_on_host(variant, title) for variant in own]
        else:
            reference = next((it for it in own if not it.changes), Variant(name=REFERENCE, changes={}, config=base))
            variants += [reference, *(variant for variant in own if variant is not reference)]
    if len(variants) < 2 * len(bases):
        raise UserError(f"{path}: no variant changes anything. Add one, such as `no_kl: {{loss.alpha: 0}}`.")
    name, uses = Counter(variant.name for variant in variants).most_common(1)[0]
    if uses > 1:
        hint = f" `{REFERENCE}` is the base config, which --config and --set change." * (name == REFERENCE)
        raise UserError(f"{path}: two variants are called {name}. Rename one.{hint}")
    return variants


def _on_host(variant: Variant, host: str) -> Variant:
    sweep = variant.sweep and (f"{host} {variant.sweep[0]}", variant.sweep[1])
    return variant.model_copy(update={"name": f"{host} {variant.name}", "host": host, "sweep": sweep})


def _expand(name: str, entry: Any, base: Config, path: Path) -> Iterator[Variant]:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise UserError(f"{path}: {name!r} cannot name a variant. Use one line of 1 to {MAX_NAME_LENGTH} characters.")
    source = f"{path}, variant {name}"
    if not isinstance(entry, dict):
        raise UserError(f"{source}: expected its changes, as in `{name}: {{loss.alpha: 0}}`, or {{}} for none.")
    changes = flatten(entry, source)
    for key in changes:
        check_variable(key, source)
    allow_named(changes)
    swept = [key for key, value in changes.items() if isinstance(value, list)]
    if len(swept) > 1 or any(not changes[key] for key in swept):
        raise UserError(f"{source}: a sweep takes one key, with a list of at least one value.")
    for point in [{key: value} for key in swept for value in changes[key]] or [{}]:
        config = base.updated(changes | point, source)
        yield Variant(
            name=name + "".join(f"={value}" for value in point.values()),
            changes={key: config.flat()[key] for key in changes},
            config=config,
            sweep=(name, swept[0]) if swept else None,
        )


def is_slight(variant: Variant, reference: Variant) -> bool:
    """Whether the variant's changes leave the reference all but the same computation."""
    if variant.config.model.backbone != reference.config.model.backbone:
        return False
    old = reference.config.flat()
    new = old | {key: variant.config.flat()[key] for key in {**reference.changes, **variant.changes}}
    losses = (LossConfig(**{name: values[f"loss.{name}"] for name in LossConfig.model_fields}) for values in (old, new))
    (old_alpha, old_beta), (new_alpha, new_beta) = (loss.weights for loss in losses)
    changed = {key for key in old if old[key] != new[key] and not (is_idle(key, old) and is_idle(key, new))}
    faint_noise = max(old["loss.epsilon"], new["loss.epsilon"]) < SLIGHT_WEIGHT
    if faint_noise or max(old_beta, new_beta) < SLIGHT_WEIGHT:
        changed -= {"loss.epsilon", "loss.noise_site", "loss.adversarial"}
    elif abs(old_beta - new_beta) >= SLIGHT_WEIGHT:
        return False
    kl_moves = "loss.alpha" in changed and abs(old_alpha - new_alpha) >= SLIGHT_WEIGHT
    return not kl_moves and changed <= {"loss.alpha", "loss.beta", "loss.adversarial"}
