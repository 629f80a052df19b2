"""How long a search would take on this machine, from a few timed steps. It starts no Ray and writes no study."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import mean, median

import numpy as np
import torch

from hcan.cli import Answer
from hcan.config import Config
from hcan.data.features import Features
from hcan.data.overview import overview
from hcan.data.splits import Split, Splits
from hcan.data.turns import Corpus
from hcan.encoder.cache import cache_entry, prepare_features
from hcan.encoder.passages import Examples
from hcan.environment import choose_device
from hcan.request import Request
from hcan.training import Resident, Training
from hcan.unit import Unit
from tuning.confirm import CANDIDATES, CONFIRM_SEEDS
from tuning.pruning import REDUCTION, Halving
from tuning.record import Budget, SearchPlan
from tuning.sampling import Proposer, relative_cost
from tuning.session import STAGE_START_SECONDS
from tuning.shares import MOST_TRIALS_PER_GPU, Resources

TIMED_BATCHES = 4
SAMPLED_CONFIGS = 40
OVERHEAD_SECONDS = 20  # starting Ray, the model's files, the report and MLflow


def estimate(request: Request, plan: SearchPlan, budget: Budget, seeds: int, asked: Resources) -> Answer:
    understood, device = overview(request.dataset), choose_device("cpu" if asked.gpus_per_trial == 0 else asked.device)
    features, encoder_seconds = _features(request, device)
    features = replace(features, columns=request.dataset.conversations.further(plan.space.base.columns))
    slots = max((os.cpu_count() or 1) // asked.threads, 1)
    if device.type == "cuda":
        slots = min(slots, MOST_TRIALS_PER_GPU * torch.cuda.device_count())
    slots = min(slots, asked.concurrency or slots)

    proposer = Proposer(plan.model_copy(update={"sampler": "random"}))
    first = plan.space.config(plan.space.first_trial())
    configs = [
        it for number in range(min(budget.trials or 99, SAMPLED_CONFIGS)) if (it := proposer.propose(number, ()))
    ]
    torch.set_num_threads(asked.threads)
    epoch = _epoch_seconds(first, features, device) * mean(map(relative_cost, configs)) / relative_cost(first)
    most = plan.space.largest("train.epochs")
    whole_run = min(most, 2 * plan.space.largest("train.patience"))

    # The model card's live score runs each test dialogue once for each turn, at a third of the cost of training.
    live_turns = sum(length * (length + 1) / 2 for length in features.turns.dialogue_lengths("test"))
    live_epochs = live_turns / 3 / features.turns.split.count("train")

    def stage(runs: float, epochs: float) -> float:
        return STAGE_START_SECONDS + math.ceil(runs / slots) * epochs * epoch

    choosing = stage(budget.trials, _trial_epochs(most, whole_run)) if budget.trials else math.inf
    seconds = {
        "encoder": encoder_seconds,
        "search and confirm": min(choosing + stage(CANDIDATES * CONFIRM_SEEDS, whole_run), budget.seconds or math.inf),
        "retrain and export": stage(seeds, whole_run) + live_epochs * epoch + OVERHEAD_SECONDS,
    }
    parts = ", ".join(f"{name} {_duration(value)}" for name, value in seconds.items() if value)
    total = _duration(sum(seconds.values()))
    text = f"A new study would take about {total} on this machine's {device.type.upper()}: {parts}."
    return Answer(understood.data | {"estimated_seconds": seconds}, f"{understood.text}\n{text}")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _trial_epochs(most: int, whole_run: int) -> float:
    """On average: a share of the trials passes each rung."""
    ends = [*(rung for rung in Halving(most).scores if rung < whole_run), whole_run]
    return float(
        sum((end - start) / REDUCTION**n for n, (start, end) in enumerate(zip([0, *ends], ends, strict=False)))
    )


def _timed(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _features(request: Request, device: torch.device) -> tuple[Features, float]:
    """The features if they exist, and otherwise noise of their size, with the seconds that making them would take."""
    content, config = request.dataset.content, request.config
    if not isinstance(content, Corpus) or cache_entry(content, config).exists():
        return prepare_features(request.dataset, config), 0
    from hcan.encoder.network import Encoder

    assert config.encoder
    encoder, rng = Encoder(config.encoder).to(device), np.random.default_rng(0)
    encoder.freeze_lowest(config.encoder.frozen_share)
    passages, turns = encoder.read(content), content.turns
    training, validation = (Examples.of(passages, turns, split) for split in ("train", "dev"))
    size = training.per_batch(config.encoder.batch_size)
    batches = [[passages[row] for row in rng.integers(len(passages), size=size)] for _ in range(TIMED_BATCHES)]
    encoding = median(_timed(partial(encoder.encode, batch, "first", lambda _: None)) for batch in batches)
    seconds = encoding / size * (len(set(passages)) + config.encoder.epochs * len(validation.passages))
    if config.encoder.epochs:
        optimizer = torch.optim.AdamW([it for it in encoder.train().parameters() if it.requires_grad], fused=True)

        def step() -> None:
            (loss := encoder(batches.pop(), "first").mean()).backward()
            optimizer.step()
            loss.item()  # waits for a GPU

        steps = config.encoder.epochs * len(training.passages) / size
        seconds += steps * median(_timed(step) for _ in range(TIMED_BATCHES))
    return Features(turns, rng.standard_normal((len(turns.split), encoder.size), np.float32)), seconds


def _epoch_seconds(config: Config, features: Features, device: torch.device) -> float:
    """The second epoch on the first few batches of dialogues, scaled up."""
    splits = features.splits
    share = min(TIMED_BATCHES * config.train.batch_size / len(splits.train.lengths), 1)

    def part(split: Split) -> Split:
        first = split.first(math.ceil(share * len(split.lengths)))
        return replace(first, labels=first.labels.clip(0))

    sample = Splits(splits.labels, part(splits.train), part(splits.dev), None)
    training = Training(Unit(config=config, data_hash="", seed=0), Resident.of(sample, device))
    training.step()
    return training.step().epochs[-1].seconds * len(splits.train.labels) / len(sample.train.labels)
