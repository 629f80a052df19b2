"""Search spaces: YAML over the config's keys, checked before any work."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, StrictBool, ValidationError

from hcan.config import (
    BACKBONE,
    BACKBONE_CODE,
    BACKBONE_TITLES,
    Config,
    build_config,
    check_backbone_setting,
    check_key,
    flatten,
    is_backbone_setting,
)
from hcan.errors import UserError
from hcan.files import read_yaml
from hcan.presets import HOSTS
from hcan.unit import Value

SHIPPED = Path(__file__).parents[1] / "search_spaces"
SYNTAX = "Write a single value, {choice: [a, b]} or {low: a, high: b}, which may add log: true."
HEAD_KEYS = ("model.width", "model.ece_heads", "model.ia_heads")
# Keys that change nothing while another key has one of these values.
IDLE_WHEN: dict[str, list[tuple[str, Any]]] = {
    "model.lstm_layers": [("model.ece", False), ("model.lstm", False)],
    "model.ece_heads": [("model.ece", False), ("model.global_attention", False)],
    **{key: [("model.ece", False)] for key in ("model.lstm", "model.global_attention", "model.causal")},
    **{
        key: [("model.eae", False)]
        for key in ("model.ia_heads", "model.gaussian", "model.intra", "model.inter", "loss.alpha")
    },
    **{key: [("loss.beta", 0), ("loss.adversarial", False)] for key in ("loss.epsilon", "loss.noise_site")},
}
# Keys that only these backbones read.
READ_BY = {
    **dict.fromkeys(("model.lstm_layers", "model.ece_heads", "model.lstm", "model.global_attention"), ("ece",)),
    **dict.fromkeys(("model.width", "model.dropout"), tuple(BACKBONE_TITLES)),
    "model.causal": ("ece", "dialoguernn"),
}


class Choice(Value):
    model_config = ConfigDict(extra="forbid")
    choice: list[Any]

    def nearest(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if value in self.choice else self.choice[0]
        return min(self.choice, key=lambda option: abs(option - value))

    def __str__(self) -> str:
        return f"one of {self.choice}"


class Range(Value):
    """Whole numbers where the ends are."""

    model_config = ConfigDict(extra="forbid")
    low: int | float
    high: int | float
    log: StrictBool = False

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def __str__(self) -> str:
        return f"{self.low} to {self.high}{' (log)' if self.log else ''}"


class Space(Value):
    base: Config  # supplies every key that is not searched, and the first trial
    dimensions: dict[str, Choice | Range]

    def config(self, params: Mapping[str, Any]) -> Config:
        return self.base.updated(params, "the search space")

    def first_trial(self) -> dict[str, Any]:
        base = self.base.flat()
        return {key: dimension.nearest(base[key]) for key, dimension in self.dimensions.items()}

    def grid(self) -> Iterator[dict[str, Any]]:
        """Every point of a finite space. A range of real numbers gives only its ends."""
        values = map(_values, self.dimensions.values())
        return (dict(zip(self.dimensions, point, strict=True)) for point in product(*values))

    def largest(self, key: str) -> Any:
        return max(_values(self.dimensions[key])) if key in self.dimensions else self.base.flat()[key]

    def largest_config(self) -> Config:
        """Every size at its most, every part on, and noise at the input if it can be."""
        return self.config({key: self.largest(key) for key in self.dimensions})

    def searched(self) -> dict[str, Any]:
        """Each key's value or range. A study's header has the encoder, by content, so that its folder may move."""
        values = {key: value for key, value in self.base.flat().items() if not key.startswith("encoder.")}
        return values | {key: str(dimension) for key, dimension in self.dimensions.items()}

    def starting_from(self, config: Config) -> "Space":
        start = Space(base=config, dimensions=self.dimensions).first_trial()
        return Space(base=self.config(start), dimensions=self.dimensions)

    def fixing(self, values: Mapping[str, Any], source: str) -> "Space":
        """The space with these keys set, and without the keys that can then change nothing."""
        base = self.base.updated(values, source)
        free = {key: dimension for key, dimension in self.dimensions.items() if key not in values}
        for shape in Space(base=base, dimensions={key: free[key] for key in HEAD_KEYS if key in free}).grid():
            base.updated(shape, source)
        settled = {key: value for key, value in base.flat().items() if key not in free}
        return Space(base=base, dimensions={key: it for key, it in free.items() if not is_idle(key, settled)})


def is_idle(key: str, values: Mapping[str, Any]) -> bool:
    is_on = values.get("model.ece")  # None while it is searched; switched off, any backbone is ECE's linear map
    if is_on is False and (key == BACKBONE or is_backbone_setting(key)):
        return True
    if is_on and key in READ_BY and values[BACKBONE] not in READ_BY[key]:
        return True
    # Without its term, β only scales α. Stored searches of ECE have it even where there is no α either.
    if key == "loss.beta" and values[BACKBONE] != "ece":
        return values.get("loss.adversarial") is False
    return any(values.get(switch) == off for switch, off in IDLE_WHEN.get(key, []))


def check_variable(key: str, source: str) -> None:
    check_key(key, source)
    if key == BACKBONE_CODE:
        raise UserError(f"{source}: {key} follows from the backbone's source. Remove it.")
    if key.startswith("encoder.") or key == "train.metric":
        raise UserError(f"{source}: {key} holds for a whole study. Remove it, and use --set {key}=VALUE.")


def _values(dimension: Choice | Range) -> Sequence[Any]:
    if isinstance(dimension, Choice):
        return dimension.choice
    low, high = dimension.low, dimension.high
    return range(low, high + 1) if isinstance(low, int) and isinstance(high, int) else (low, high)


def space_file(argument: str | None, dataset_kind: str | None, backbone: str = "ece") -> Path:
    """A path, the name of a shipped space, or by default the backbone's own, or else the data set's."""
    if argument and Path(argument).is_file():
        return Path(argument)
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml") if not path.stem.startswith("ablation")}
    name = argument or (backbone if backbone in HOSTS else dataset_kind) or "default"
    if name not in shipped:
        raise UserError(f"--space {name}: no such file. The shipped spaces are {', '.join(sorted(shipped))}.")
    return shipped[name]


def backbone_in(path: Path) -> str | None:
    """It decides which keys there are, so the base config has to take it before anything else."""
    entries = flatten(read_yaml(path), str(path))
    if isinstance(entries.get(BACKBONE), dict | list):
        raise UserError(f"{path}: a search has one {BACKBONE}. Search each with its own --name, and report on both.")
    return build_config([(str(path), {BACKBONE: entries[BACKBONE]})]).model.backbone if BACKBONE in entries else None


def load_space(path: Path, base: Config, fixed: Container[str]) -> Space:
    """The backbone, and keys in `fixed`, keep the value that they have in `base`."""
    source, constants, dimensions = str(path), {}, {}
    for key, entry in flatten(read_yaml(path), source).items():
        check_variable(key, source)
        if key in fixed or key == BACKBONE:
            continue
        if is_backbone_setting(key):
            check_backbone_setting(key, base.model.backbone, source)
        if isinstance(entry, dict | list):
            dimensions[key] = _parse(key, entry, type(base.flat()[key]), source)
        else:
            constants[key] = entry

    # Any heads divide any width as long as there is one head, so each key can be checked apart from the others.
    single_heads = {key: 1 for key in HEAD_KEYS[1:] if key in dimensions}
    some_width = {key: _values(dimensions[key])[0] for key in HEAD_KEYS[:1] if key in dimensions}
    lenient = base.updated(constants | single_heads | some_width, source)
    dimensions = {key: _typed(key, dimensions[key], lenient, source) for key in sorted(dimensions)}
    start = {key: dimension.nearest(base.flat()[key]) for key, dimension in dimensions.items()}
    return Space(base=base.updated(constants | start, source), dimensions=dimensions).fixing({}, source)


def _parse(key: str, entry: Any, kind: type, source: str) -> Choice | Range:
    try:
        dimension = (Choice if "choice" in entry else Range).model_validate(entry)
    except ValidationError:
        raise UserError(f"{source}: {key} = {entry} is not understood. {SYNTAX}") from None
    if isinstance(dimension, Choice):
        if not dimension.choice:
            raise UserError(f"{source}: {key} has nothing to choose from. List at least one value.")
    elif kind not in (int, float):
        raise UserError(f"{source}: {key} is not a number, so it has no range. Write {{choice: [a, b]}}.")
    elif not -math.inf < dimension.low < dimension.high < math.inf:
        raise UserError(f"{source}: {key} needs low below high. For one value write `{key}: {dimension.low}`.")
    elif dimension.log and dimension.low <= 0:
        raise UserError(f"{source}: {key} is a log range from {dimension.low}. Raise low above 0, or drop `log`.")
    return dimension


def _typed(key: str, dimension: Choice | Range, base: Config, source: str) -> Choice | Range:
    """Check each value against the config, and give it the key's own type."""

    def checked(value: Any) -> Any:
        return base.updated({key: value}, source).flat()[key]

    if isinstance(dimension, Choice):
        return Choice(choice=list(dict.fromkeys(map(checked, dimension.choice))))
    return Range(low=checked(dimension.low), high=checked(dimension.high), log=dimension.log)
