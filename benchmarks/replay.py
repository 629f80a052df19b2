"""Replay search strategies over the recorded curves, with the product's own proposer.

Only recorded configs can run, so each proposal becomes the nearest one not yet tried. A curve holds one seed's luck.
A winner is therefore judged by what the other configs predict for it (a Gaussian process, leaving it out), and a
confirming seed scores that prediction plus noise of the fitted size.
"""

import json
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from multiprocessing import get_context
from statistics import mean, stdev
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from benchmarks.common import DATASETS, Bench, Rows, compared_space
from benchmarks.record_curves import CURVES
from hcan.unit import Epoch, Result, Unit
from tuning.confirm import CANDIDATES, Contest, affordable_contest
from tuning.pruning import Halving
from tuning.record import SearchPlan
from tuning.sampling import THRIFT, Proposer
from tuning.selection import CONFIRM_TIME_SHARE
from tuning.space import Choice

SPACE = compared_space()
EPOCHS = SPACE.base.train.epochs
BUDGET_SECONDS = {"meld": 75, "emorynlp": 50}  # about a fifth of a stock search, less start-up
SLOTS = 2
Pruner = Callable[[int, list[float]], bool]


def coordinates(params: dict[str, Any]) -> list[float]:
    """In the unit cube, on each dimension's own scale."""
    point = []
    for key, it in SPACE.dimensions.items():
        if isinstance(it, Choice):
            point.append(it.choice.index(params[key]) / (len(it.choice) - 1))
        else:
            low, value, high = np.log([it.low, params[key], it.high]) if it.log else (it.low, params[key], it.high)
            point.append((value - low) / (high - low))
    return point


@dataclass(frozen=True)
class Table:
    runs: list[dict[str, Any]]
    points: NDArray[np.float64]
    expected: NDArray[np.float64]
    seed_noise: float


@cache
def load_table(dataset: str) -> Table:
    runs = [json.loads(line) for line in (CURVES / f"{dataset}.jsonl").read_text().splitlines()]
    points, peaks = (
        np.array([coordinates(run["params"]) for run in runs]),
        np.array([max(run["dev_f1"]) for run in runs]),
    )
    centred = np.maximum(peaks - np.median(peaks), -2)  # how far a hopeless config falls short is beside the point
    kernel = 1.0 * kernels.Matern(np.ones(points.shape[1]), (0.2, 20), nu=2.5) + kernels.WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore"):
        kernel = GaussianProcessRegressor(kernel).fit(points, centred).kernel_
    precision = np.linalg.inv(kernel(points))
    left_out = centred - precision @ centred / precision.diagonal()
    return Table(runs, points, left_out + np.median(peaks), kernel.k2.noise_level**0.5)


def _optuna_pruner(pruner: optuna.pruners.BasePruner) -> Pruner:
    study, trials = optuna.create_study(direction="maximize", pruner=pruner, study_name="replay"), {}

    def is_weak(number: int, curve: list[float]) -> bool:
        if number not in trials:
            trials[number] = study.ask()
        trials[number].report(max(curve), len(curve))
        if len(curve) == EPOCHS:
            study.tell(trials[number], max(curve))
        return len(curve) < EPOCHS and bool(trials[number].should_prune())

    return is_weak


PRUNERS: dict[str, Callable[[], Pruner]] = {
    "halving": lambda: Halving(EPOCHS).is_weak,
    "halving from epoch 4": lambda: Halving(EPOCHS, first_rung_share=1 / 3).is_weak,
    "hyperband": lambda: _optuna_pruner(optuna.pruners.HyperbandPruner(1, EPOCHS)),
    "median": lambda: _optuna_pruner(optuna.pruners.MedianPruner(2, 2)),
    "none": lambda: lambda number, curve: False,
}


@dataclass(frozen=True)
class Strategy:
    sampler: str = "tpe"
    pruner: str = "halving"
    thrift: float = THRIFT
    confirm_share: float = CONFIRM_TIME_SHARE


def replay(dataset: str, strategy: Strategy, seed: int) -> float:
    """The expected F1 of a cold search's winner."""
    table, budget = load_table(dataset), BUDGET_SECONDS[dataset]
    proposer = Proposer(SearchPlan(space=SPACE, seed=seed, sampler=strategy.sampler, cold=True), strategy.thrift)
    is_weak, spent = PRUNERS[strategy.pruner](), 0.0
    scores: dict[int, float] = {}

    def leaders() -> list[int]:
        return sorted(scores, key=scores.__getitem__, reverse=True)[:CANDIDATES]

    def contest(seconds: float) -> Contest | None:
        return affordable_contest([EPOCHS * table.runs[it]["epoch_cpu_seconds"] for it in leaders()], SLOTS, seconds)

    def has_time() -> bool:
        planned = contest(strategy.confirm_share * budget)
        return spent + 1 < budget - (planned.seconds if planned else 0)

    while has_time():
        proposal = proposer.propose(len(scores), ())
        assert proposal
        # Width, depth and learning rate decide cost and score, so a stand-in has to match them above all.
        weights = [5 if key in ("model.width", "model.lstm_layers", "train.lr") else 1 for key in SPACE.dimensions]
        distances = (((table.points - coordinates(proposal.flat())) * weights) ** 2).sum(1)
        distances[list(scores)] = np.inf
        run = table.runs[index := int(distances.argmin())]
        for epochs in range(1, EPOCHS + 1):
            spent += run["epoch_cpu_seconds"] / SLOTS
            if is_weak(index, run["dev_f1"][:epochs]) or not has_time():
                break
        scores[index] = max(run["dev_f1"][:epochs])
        unit = Unit(config=SPACE.config(run["params"]), data_hash="", seed=0)
        peak = Epoch(losses={}, dev_f1=scores[index], train_seconds=0, seconds=0)
        proposer.observe(Result(unit=unit, status="finished", epochs=(peak,), started=0, ended=0))

    if not (held := contest(budget - spent) if strategy.confirm_share else None):
        return float(table.expected[leaders()[0]])
    expected = table.expected[leaders()[: held.candidates]]
    luck = np.random.default_rng(seed).normal(0, table.seed_noise / held.seeds**0.5, len(expected))
    return float(expected[(expected + luck).argmax()])


def strategies(bench: Bench, seeds: int = 120) -> Rows:
    """The default, and each choice changed in turn."""
    default = Strategy()
    variants = [
        default,
        *(replace(default, sampler=name) for name in ("random", "gp")),
        *(replace(default, pruner=name) for name in PRUNERS if name != default.pruner),
        *(replace(default, thrift=thrift) for thrift in (0, 1, 2, 4) if thrift != default.thrift),
        *(replace(default, confirm_share=share) for share in (0, 0.25, 0.5) if share != default.confirm_share),
    ]
    os.environ["OMP_NUM_THREADS"] = "1"  # for the workers
    rows = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for strategy in variants:
            row = dict(vars(strategy))
            for dataset in DATASETS:
                count = seeds // 3 if strategy.sampler == "gp" else seeds  # it takes seven times as long
                found = list(pool.map(partial(replay, dataset, strategy), range(count)))
                row[dataset] = f"{mean(found):.2f} ± {stdev(found) / count**0.5:.2f}"
            rows.append(row)
    return rows
