"""The model folder: config, label names, weights, encoder and card. It holds no pickle."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hcan.card import model_card
from hcan.data.features import Features
from hcan.files import atomic, share_folder
from hcan.folders import MODEL_FILE
from hcan.metrics import Metric
from hcan.plugins import plugin, write_sources
from hcan.unit import Result

MODEL_FORMAT = 1


def weight_files(description: dict[str, Any]) -> list[str]:
    seeds = description.get("ensemble")
    return [f"weights-{seed}.safetensors" for seed in seeds] if seeds else ["weights.safetensors"]


def write_model(folder: Path, dataset: str, runs: Sequence[tuple[Result, bytes]], features: Features) -> None:
    """`runs` are results with their weights: one, or the members of an ensemble."""
    results, weights = zip(*runs, strict=True)
    first, config = results[0], results[0].unit.config
    description = {
        "format": MODEL_FORMAT,
        "dataset": dataset,
        "labels": features.turns.labels,
        "feature_size": features.vectors.shape[1],
        **({"columns": {name: features.columns[name].shape[1] for name in config.columns}} if config.columns else {}),
        "config_key": config.key,
        "data_hash": features.data_hash,
        **_scores(runs, features),
        "environment": first.environment,
    }
    if runs[1:]:
        description["ensemble"] = [result.unit.seed for result in results]
    else:  # as they were logged, on the device that trained it
        description |= {"dev_f1": first.dev_f1, "test_f1": first.test_f1}
        description |= {"seed": first.unit.seed, "best_epoch": first.best_epoch}
        if config.model.looks_only_back:
            description["live_test_f1"] = first.test_f1
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / MODEL_FILE).write_text(json.dumps(description, indent=2) + "\n")
        (draft / "config.yaml").write_text(config.to_yaml(), encoding="utf-8")
        (draft / "README.md").write_text(model_card(description, results, features), encoding="utf-8")
        for name, content in zip(weight_files(description), weights, strict=True):
            (draft / name).write_bytes(content)
        if config.model.is_own:  # for people: loading the model never imports it
            write_sources(plugin(config.model.backbone).sources, draft / "backbone")
        if features.encoder_folder:
            share_folder(features.encoder_folder, draft / "encoder")


def _scores(runs: Sequence[tuple[Result, bytes]], features: Features) -> dict[str, float]:
    import torch

    from hcan.batch import Dialogues
    from hcan.inference import load_network, predict, predict_live

    config, labels = runs[0][0].unit.config, features.turns.labels
    networks = [load_network(weights, features.splits.sizes, config) for _, weights in runs]
    metric = Metric(config.train.metric, labels)
    dev, test = (Dialogues(features.split(name), torch.device("cpu")) for name in ("dev", "test"))
    return {
        "dev_f1": metric(dev.split.labels, predict(networks, dev).argmax(1)),
        "test_f1": metric(test.split.labels, predict(networks, test).argmax(1)),
        "live_test_f1": metric(test.split.labels, predict_live(networks, test).argmax(1)),
    }


def describe_model(folder: Path) -> dict[str, Any]:
    """Its model.json, or nothing where the folder holds no readable model."""
    try:
        return dict(json.loads((folder / MODEL_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return {}
