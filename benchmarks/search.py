"""Whole searches: how good a winner a share of the stock search's time buys, and what scheduling costs."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import psutil

from benchmarks.common import DATASETS, DEFAULT, SPACE_FILE, Bench, Rows, command, compared_space
from hcan.data.features import Features, read_features, write_features
from hcan.data.turns import Turns
from hcan.files import to_yaml
from tuning.study import Study

SPEED_UP = 5
ROOT = Path(__file__).resolve().parents[1]


def _retrained(features: Path, config: dict[str, Any], seed: int, folder: Path) -> float:
    (folder / "config.json").write_text(json.dumps(config))
    return float(
        mean(
            command(folder, "tuning.retrain", "--dataset", features, "--config", "config.json", "--seed", seed)[
                "dev_f1"
            ]
        )
    )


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


def _searched(features: Path, folder: Path, *options: object) -> tuple[Study, dict[int, float]]:
    """Run a search up to its confirm stage. Also returns the driver's memory in MB after each trial."""
    line = [sys.executable, "-m", "tuning.search", "--dataset", str(features), "--out", "study", *map(str, options)]
    memory: dict[int, float] = {}
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as driver:
        for text in driver.stderr or []:
            if "best so far" in text:
                memory[len(memory) + 1] = psutil.Process(driver.pid).memory_info().rss / 1e6
            elif ", seed " in text:
                driver.terminate()
                driver.communicate()
                break
    return Study(folder / "study"), memory


def worker_share(bench: Bench) -> Rows:
    def measure(folder: Path) -> dict[str, float]:
        options = "--space", SPACE_FILE, "--set", "model.width=64", "--trials", 100, "--concurrency", os.cpu_count()
        study = _searched(bench.features("meld"), folder, *options)[0]
        results, stage = [record.result for record in study.trials], study.state.stages["search"]
        busy = 100 * sum(result.seconds for result in results) / (os.cpu_count() or 1)
        working = max(result.ended for result in results) - min(result.started for result in results)
        return {
            "% in epochs, once started": busy / working,
            "% with start-up": busy / ((stage.ended or 0) - stage.started),
        }

    return [bench.once("worker-share", measure)]


def driver(bench: Bench) -> Rows:
    """Trials that take next to no time, so that what is left is the driver's."""

    def measure(folder: Path) -> Rows:
        meld = read_features(bench.features("meld"))
        rows = [
            row
            for split in ("train", "dev", "test")
            for row in range(len(meld.vectors))[meld.turns.rows_of(split)][:40]
        ]
        turns = Turns(**{name: [column[row] for row in rows] for name, column in meld.turns.columns().items()})
        write_features(Features(turns, meld.vectors[rows]), folder / "tiny.parquet")
        options = "--space", SPACE_FILE, "--set", "model.width=4", "--set", "train.epochs=2", "--trials", 1000
        study, memory = _searched(folder / "tiny.parquet", folder, *options)
        ends = [record.result.ended for record in study.trials]
        return [
            {"trials": count, "seconds a trial": (ends[count - 1] - ends[count - 51]) / 50, "driver MB": memory[count]}
            for count in (100, 200, 1000)
        ]

    return list(bench.once("driver", measure))


def gpu(bench: Bench, device: str = "cuda") -> Rows:
    """Epochs an hour of one config on one card: the plain model alone, and our trials sharing the card."""
    from benchmarks import plain

    rows = []
    for width in 64, 1024:
        fixed = {"model.width": width, "train.lr": 1e-4, "train.epochs": 12, "train.patience": 12}
        baseline = plain.epochs(replace(bench.splits("meld"), test=None), DEFAULT.updated(fixed, "gpu"), device=device)
        next(baseline)
        start = time.perf_counter()
        alone = 3600 * len(list(baseline)) / (time.perf_counter() - start)

        def measure(folder: Path, fixed: dict[str, Any] = fixed) -> float:
            (folder / "space.yaml").write_text(to_yaml(fixed | {"loss.alpha": {"low": 0.1, "high": 0.3}}))
            options = "--space", "space.yaml", "--trials", 48, "--device", device
            results = [record.result for record in _searched(bench.features("meld"), folder, *options)[0].trials]
            seconds = max(result.ended for result in results) - min(result.started for result in results)
            return 3600 * sum(len(result.epochs) for result in results) / seconds

        shared = bench.once(f"gpu-{width}", measure)
        rows.append({"width": width, "plain epochs an hour": alone, "ours": shared, "ratio": shared / alone})
    return rows
