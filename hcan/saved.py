"""The model folder: config, label names, weights and encoder. It holds no pickle."""

import json
from pathlib import Path
from typing import Any

from hcan.data.features import Features
from hcan.files import atomic, share_folder
from hcan.unit import Result

MODEL_FORMAT = 1


def write_model(folder: Path, result: Result, weights: bytes, features: Features) -> None:
    description = {
        "format": MODEL_FORMAT,
        "labels": features.turns.labels,
        "feature_size": features.vectors.shape[1],
        "config_key": result.unit.config.key,
        "data_hash": features.data_hash,
        "seed": result.unit.seed,
        "best_epoch": result.best_epoch,
        "dev_f1": result.dev_f1,
        "test_f1": result.test_f1,
        "environment": result.environment,
    }
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / "model.json").write_text(json.dumps(description, indent=2) + "\n")
        (draft / "config.yaml").write_text(result.unit.config.to_yaml(), encoding="utf-8")
        (draft / "weights.safetensors").write_bytes(weights)
        if features.encoder_folder:
            share_folder(features.encoder_folder, draft / "encoder")


def describe_model(folder: Path) -> dict[str, Any]:
    """Its model.json, or nothing where the folder holds no readable model."""
    try:
        return dict(json.loads((folder / "model.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
