"""Named settings, and how presets, files and options combine into one config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcan.config import CONFIG_FORMAT, Config, EncoderConfig, build_config, flatten
from hcan.errors import UserError
from hcan.files import check_format, read_yaml

ENCODERS = {
    "base": EncoderConfig(),
    "paper": EncoderConfig(model="FacebookAI/roberta-large", epochs=4, lr=1e-5, frozen_share=0),
    "quick": EncoderConfig(model="sentence-transformers/all-MiniLM-L6-v2", epochs=0),
}

# The defaults of `Config` are the paper's for MELD and EmoryNLP.
PAPER = {"iemocap": {"model.lstm_layers": 2, "loss.alpha": 0.1, "train.patience": 20}}
SMALL = {"model.width": 64, "train.lr": 1e-3}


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
        raise UserError(f"--config {path}: no such file. Give `paper`, `best` or a YAML or JSON file.")
    values = flatten(read_yaml(path), str(path))
    check_format(values.pop("format", CONFIG_FORMAT), CONFIG_FORMAT, path)
    named = values.pop("encoder", None)
    return (encoder_keys(str(named)) if named else {}) | values


def resolve_config(
    source: str | None,
    *,
    official: str | None,
    default_encoder: str | None,
    encoder: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """Lay `source` (`paper` or a file), then `encoder`, then `overrides` over the data set's default.

    `default_encoder` is None where the data are ready features, and then the config has no encoder.
    """
    overrides = overrides or {}
    values = PAPER.get(official or "", {}) | encoder_keys(default_encoder or "base")
    if source == "paper":
        values |= encoder_keys("paper")
    else:
        values |= SMALL | (read_config_file(Path(source)) if source else {})
    config = build_config(
        [(source or "default", values), ("--encoder", encoder_keys(encoder) if encoder else {}), ("--set", overrides)]
    )
    return config if default_encoder else config.model_copy(update={"encoder": None})
