"""Whole searches: how good a winner a share of the stock search's time buys."""

import json
import os
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.common import DATASETS, ROOT, SPACE_FILE, Bench, Rows, command, compared_space

SPEED_UP = 5


def _retrained(features: Path, config: dict[str, Any], seed: int, folder: Path) -> float:
    (folder / "config.json").write_text(json.dumps(config))
    answer = command(folder, "tuning.retrain", "--dataset", features, "--config", "config.json", "--seed", seed)
    return float(mean(answer["dev_f1"]))


def _stock(features: Path, seed: int, folder: Path) -> dict[str, Any]:
    os.environ["PYTHONPATH"] = str(ROOT)  # for the baseline, which is not installed
    found = command(folder, "benchmarks.stock", "--dataset", features, "--seed", seed)
    return {**found, "dev_f1": _retrained(features, found["best_config"], seed, folder)}


def _ours(features: Path, seed: int, seconds: float, extra: list[str], folder: Path) -> dict[str, Any]:
    options = "--space", SPACE_FILE, "--time", f"{seconds:.1f}", "--seed", seed, *extra
    found = command(folder, "tuning.search", "--dataset", features, *options)
    return {**found, "dev_f1": mean(found["dev_f1"])}


def to_a_winner(bench: Bench) -> Rows:
    """Within a repeat, all winners are retrained on the same five seeds, which no search has seen."""
    rows = []
    for dataset in DATASETS:
        features, first_trial = bench.features(dataset), compared_space().base.document()
        sides: dict[str, list[dict[str, Any]]] = {"stock": [], "ours": [], "ours, --cold": [], "first trial alone": []}
        for seed in range(1, 1 + bench.repeats):
            stock = bench.once(f"{dataset}-{seed}-stock", partial(_stock, features, seed))
            ours = partial(_ours, features, seed, stock["search_seconds"] / SPEED_UP)
            sides["stock"].append(stock)
            sides["ours"].append(bench.once(f"{dataset}-{seed}-ours", partial(ours, [])))
            sides["ours, --cold"].append(bench.once(f"{dataset}-{seed}-cold", partial(ours, ["--cold"])))
            control = bench.once(f"{dataset}-{seed}-first", partial(_retrained, features, first_trial, seed))
            sides["first trial alone"].append({"search_seconds": 0, "dev_f1": control})
        rows += [
            {
                "data": dataset,
                "search": side,
                "seconds": median(it["search_seconds"] for it in found),
                "validation F1": mean(it["dev_f1"] for it in found),
                "each search": " ".join(f"{it['dev_f1']:.2f}" for it in found),
            }
            for side, found in sides.items()
        ]
    return rows
