"""Training speed against the plain model, and how it grows with the data. One thread, as a trial has."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from statistics import median
from typing import Any

import numpy as np
import torch

from benchmarks import plain
from benchmarks.common import DEFAULT, Bench, Rows
from hcan.config import Config
from hcan.data.splits import Split, Splits
from hcan.training import Resident, Training
from hcan.unit import Unit

ENDLESS = {"train.epochs": 1000, "train.patience": 1000, "train.lr": 1e-4}


def long_dialogues(split: Split, count: int) -> Split:
    """The same rows, regrouped into two-speaker dialogues of 50 to 110 turns."""
    rng = np.random.default_rng(0)
    regrouped = replace(split, speakers=rng.integers(2, size=len(split.labels)), lengths=rng.integers(50, 111, count))
    return regrouped.first(count)


def ours(splits: Splits, config: Config, seed: int = 0) -> Training:
    return Training(Unit(config=config, data_hash="", seed=seed), Resident.of(splits, torch.device("cpu")))


def cases(bench: Bench) -> Iterator[tuple[str, Splits, dict[str, Any]]]:
    meld, emorynlp = bench.splits("meld"), bench.splits("emorynlp")
    for width in 64, 128:
        yield "MELD", meld, {"model.width": width}
        yield "EmoryNLP", emorynlp, {"model.width": width}
        half = replace(meld, train=meld.train.first(512))
        yield "MELD, two LSTM layers", half, {"model.width": width, "model.lstm_layers": 2}
        yield "MELD, input noise", half, {"model.width": width, "loss.noise_site": "input"}
        yield "50-110 turns", replace(meld, train=long_dialogues(meld.train, 96)), {"model.width": width}
    for width, dialogues in (256, 320), (512, 128), (1024, 64):  # a whole epoch of the plain model takes minutes
        yield "MELD", replace(meld, train=meld.train.first(dialogues)), {"model.width": width}


def speed(bench: Bench) -> Rows:
    torch.set_num_threads(1)
    rows = []
    for name, splits, changes in cases(bench):
        splits = replace(splits.without_test(), dev=splits.dev.first(2))  # validation is not timed
        config = DEFAULT.updated(ENDLESS | changes, name)
        training, baseline = ours(splits, config), plain.epochs(splits, config)
        in_turn = [(training.step().epochs[-1].train_seconds, next(baseline)[0]) for _ in range(1 + bench.repeats)]
        our_seconds, plain_seconds = map(median, zip(*in_turn[1:], strict=True))  # the first epoch warms up
        rows.append(
            {
                "work": name,
                "width": config.model.width,
                "dialogues": len(splits.train.lengths),
                "plain seconds": plain_seconds,
                "our seconds": our_seconds,
                "ratio": plain_seconds / our_seconds,
            }
        )
    return rows


def _peak_gigabytes(splits: Splits) -> float:
    torch.set_num_threads(1)
    config = Config().updated({"train.epochs": 1}, "paper")
    Training(Unit(config=config, data_hash="", seed=0, final=True), Resident.of(splits, torch.device("cpu"))).step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def scale(bench: Bench) -> Rows:
    torch.set_num_threads(1)
    meld = bench.splits("meld")
    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
        gigabytes = fresh.submit(_peak_gigabytes, meld).result()

    def tenfold(split: Split) -> Split:
        rows = np.tile(np.arange(len(split.labels)), 10)
        return Split(split.features[rows], split.speakers[rows], split.labels[rows], np.tile(split.lengths, 10))

    def seconds(splits: Splits) -> float:
        start = time.perf_counter()
        ours(splits, DEFAULT).step()
        return time.perf_counter() - start

    large = Splits(meld.labels, tenfold(meld.train), tenfold(meld.dev), None)
    in_turn = [(seconds(meld.without_test()), seconds(large)) for _ in range(bench.repeats)]
    once, ten_times = map(median, zip(*in_turn, strict=True))
    return [{"peak GB at width 1024": gigabytes, "time for ten times MELD": ten_times / once}]
