"""Epochs an hour of one config on one card: the plain model alone, and our trials sharing the card."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import plain
from benchmarks.common import DEFAULT, Bench, Rows
from benchmarks.overhead import search_only
from hcan.files import to_yaml

WIDTHS = 64, 1024
TRIALS = 48


def _shared(features: Path, fixed: dict[str, Any], device: str, folder: Path) -> float:
    (folder / "space.yaml").write_text(to_yaml(fixed | {"loss.alpha": {"low": 0.1, "high": 0.3}}))
    study = search_only(folder, "--dataset", features, "--space=space.yaml", "--trials", TRIALS, "--device", device)[0]
    results = [record.result for record in study.trials]
    seconds = max(result.ended for result in results) - min(result.started for result in results)
    return 3600 * sum(len(result.epochs) for result in results) / seconds


def throughput(bench: Bench, device: str = "cuda") -> Rows:
    rows = []
    for width in WIDTHS:
        fixed = {"model.width": width, "train.lr": 1e-4, "train.epochs": 12, "train.patience": 12}
        baseline = plain.epochs(bench.splits("meld"), DEFAULT.updated(fixed, "gpu"), device=device)
        next(baseline)
        start = time.perf_counter()
        alone = 3600 * len(list(baseline)) / (time.perf_counter() - start)
        shared = bench.once(f"gpu-{width}", partial(_shared, bench.features("meld"), fixed, device))
        rows.append({"width": width, "plain epochs an hour": alone, "ours": shared, "ratio": shared / alone})
    return rows
