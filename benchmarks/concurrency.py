"""How busy one driver keeps many workers. Trials only sleep; proposing, pruning, the record and MLflow are real."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, SPACE_FILE, Bench, Rows
from benchmarks.overhead import search_only

# Workers, seconds an epoch, epochs at most, and trials. Without sleep, the driver alone sets the pace.
LOADS = (64, 2, 12, 700), (64, 1, 12, 1100), (8, 0, 12, 400), (8, 0, 120, 160)


def _measure(features: Path, workers: int, seconds: float, epochs: int, trials: int, folder: Path) -> dict[str, Any]:
    os.environ["PYTHONPATH"] = str(ROOT)
    options = f"--dataset={features}", f"--space={SPACE_FILE}", f"--set=train.epochs={epochs}", f"--trials={trials}"
    program = "benchmarks.sleeping", str(seconds)
    results = [it.result for it in search_only(folder, *options, f"--concurrency={workers}", program=program)[0].trials]

    # From when all workers have trained at once, or else the most that ever did, until the last trial starts.
    starts = sorted(result.started for result in results)
    at_once = [sum(result.started <= moment < result.ended for result in results) for moment in starts]
    begin, end = starts[at_once.index(max(at_once))] if seconds else starts[len(starts) // 4], starts[-1]
    shares = [max(min(it.ended, end) - max(it.started, begin), 0) / (it.ended - it.started) for it in results]
    reports = sum(share * len(result.epochs) for share, result in zip(shares, results, strict=True))
    return {
        "workers": workers,
        "seconds an epoch": seconds,
        "epochs a trial": reports / sum(shares),
        "measured seconds": end - begin,
        "% busy": 100 * reports * seconds / (workers * (end - begin)),
        "results a second": reports / (end - begin),
        "trials a second": sum(shares) / (end - begin),
    }


def busy_workers(bench: Bench) -> Rows:
    features = bench.features("meld")
    return [bench.once(f"sleeping-{load[1]}-{load[2]}", partial(_measure, features, *load)) for load in LOADS]
