"""Named settings, and how presets, files and options combine into one config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcan.config import BACKBONE, BACKBONE_CODE, CONFIG_FORMAT, Config, EncoderConfig, build_config, flatten
from hcan.console import say
from hcan.errors import UserError
from hcan.files import check_format, read_yaml
from hcan.folders import is_stored
from hcan.plugins import allow, plugin

ENCODERS = {
    "base": EncoderConfig(),
    "paper": EncoderConfig(model="FacebookAI/roberta-large", epochs=4, lr=1e-5, frozen_share=0),
    "quick": EncoderConfig(model="sentence-transformers/all-MiniLM-L6-v2", epochs=0),
}

# The defaults of `Config` are the paper's for MELD and EmoryNLP.
PAPER = {"iemocap": {"model.lstm_layers": 2, "loss.alpha": 0.1, "train.patience": 20}}
SMALL = {"model.width": 64, "train.lr": 1e-3}
TUNED = Path(__file__).parent / "tuned"  # each data set's winner, as tuning.export wrote it

# The settings that each host's authors published, by data set. Any other data set gets those for MELD.
HOSTS: dict[str, dict[str, dict[str, Any]]] = {
    "dialoguernn": {
        "meld": {
            "model.width": 150,
            "model.dropout": 0.1,
            "train.lr": 5e-4,
            "train.batch_size": 30,
            "train.epochs": 100,
        },
        "iemocap": {
            "model.width": 500,
            "backbone.emotion_size": 300,
            "backbone.output_size": 600,
            "train.lr": 1e-4,
            "train.epochs": 60,
        },
    },
    "dagerc": {
        "meld": {
            "model.width": 300,
            "model.dropout": 0.1,
            "train.lr": 1e-5,
            "train.batch_size": 64,
            "train.epochs": 70,
        },
        "emorynlp": {"model.dropout": 0.3, "train.lr": 5e-5, "train.batch_size": 32, "train.epochs": 100},
        "iemocap": {
            "backbone.layers": 4,
            "model.dropout": 0.2,
            "train.lr": 5e-4,
            "train.batch_size": 16,
            "train.epochs": 30,
        },
    },
}
ALONE = {"model.eae": False, "loss.adversarial": False}


def encoder_name(encoder: EncoderConfig | None) -> str:
    """What a study with this encoder is called by default."""
    if encoder is None:
        return "features"
    return next((name for name, known in ENCODERS.items() if known == encoder), Path(encoder.model).name)


def encoder_keys(name: str) -> dict[str, Any]:
    if name not in ENCODERS and Path(name).expanduser().is_dir():
        name = str(Path(name).expanduser().resolve())
    return flatten({"encoder": (ENCODERS.get(name) or EncoderConfig(model=name)).model_dump()})


def read_config_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        presets = ", ".join(["paper", "tuned", "best", *HOSTS])
        raise UserError(f"--config {path}: no such file. Give {presets} or a YAML or JSON file.")
    values = flatten(read_yaml(path), str(path))
    check_format(values.pop("format", CONFIG_FORMAT), CONFIG_FORMAT, path)
    named = values.pop("encoder", None)
    return (encoder_keys(str(named)) if named else {}) | values


def tuned_file(official: str | None) -> Path:
    shipped = {path.stem: path for path in sorted(TUNED.glob("*.yaml"))}
    if official not in shipped:
        raise UserError(
            f"--config tuned is the winner of our search on each of {', '.join(shipped)}, and these are other data. "
            f"Search them, or borrow a winner: --config {shipped['meld']}"
        )
    return shipped[official]


def allow_named(values: Mapping[str, Any]) -> None:
    """Naming a backbone in an option, or in a file given as one, allows it. A plan may list several."""
    named = values.get(BACKBONE, [])
    allow(*map(str, named if isinstance(named, list) else [named]))


def resolve_config(
    source: str | None,
    *,
    official: str | None,
    default_encoder: str | None,
    encoder: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """Lay `source` (a preset or a file), then `encoder`, then `overrides` over the data set's default.

    `default_encoder` is None where the data are ready features, and then the config has no encoder.
    """
    overrides = overrides or {}
    values = PAPER.get(official or "", {}) | encoder_keys(default_encoder or "base")
    if source == "paper":
        values |= encoder_keys("paper")
    elif source == "tuned":
        values |= read_config_file(tuned_file(official))
    elif source in HOSTS:
        values |= {BACKBONE: source} | ALONE | HOSTS[source]["meld"] | HOSTS[source].get(official or "", {})
    else:
        values |= SMALL | (read_config_file(Path(source)) if source else {})
        if source and not is_stored(Path(source)):  # a study or a model may be anyone's
            allow_named(values)
    allow_named(overrides)
    made_with = values.pop(BACKBONE_CODE, None)  # new runs use the code as it is now
    config = build_config(
        [(source or "default", values), ("--encoder", encoder_keys(encoder) if encoder else {}), ("--set", overrides)]
    )
    if config.model.is_own and (code := plugin(config.model.backbone).code) != (made_with or code):
        say(f"The code of {config.model.backbone} has changed since {source} was written, so this is a new config.")
    return config if default_encoder else config.model_copy(update={"encoder": None})
