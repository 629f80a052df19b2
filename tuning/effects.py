"""Is a difference in F1 real? docs/statistics.md explains the interval."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from hcan.data.splits import Split
from hcan.errors import UserError
from hcan.metrics import UNLABELLED, Integers, Metric
from tuning.seeds import MOST_FINAL_SEEDS

FALSE_VERDICTS = 0.05  # the chance of any in a table with no true effect
POWER = 0.8  # the chance that the seeds asked for give a verdict
MOST_SEEDS = 100_000  # past this, more seeds no longer narrow an interval


@dataclass(frozen=True)
class Effect:
    delta: float
    interval: tuple[float, float]
    seeds_needed: int | None  # in all, if `delta` holds up; None where no number would do

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive"]:
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "inconclusive"

    @property
    def outlook(self) -> str | None:
        if self.verdict != "inconclusive":
            return None
        if self.interval == (0, 0):
            return "no difference on any seed"
        if self.seeds_needed is None:
            return "the test set is too small"
        if self.seeds_needed > MOST_FINAL_SEEDS:
            return f"it would take over {MOST_FINAL_SEEDS} seeds"
        return f"about {self.seeds_needed} seeds would settle it"


def _has_labels(test: Split) -> NDArray[np.bool_]:
    return np.asarray(np.logical_or.reduceat(test.labels != UNLABELLED, np.cumsum(test.lengths) - test.lengths))


def allows_interval(test: Split) -> bool:
    return bool(_has_labels(test).sum() > 1)


def scored_dialogues(test: Split) -> NDArray[np.bool_]:
    if not allows_interval(test):
        raise UserError("An interval needs at least two test dialogues with labels, and these data have one.")
    return _has_labels(test)


def paired_effect(metric: Metric, test: Split, variant: Integers, reference: Integers, comparisons: int) -> Effect:
    """`variant` and `reference` are predictions [seeds, turns]. `comparisons` share the chance of a false verdict."""
    return _effect(_scores(metric, test, variant) - _scores(metric, test, reference), comparisons)


def score_interval(metric: Metric, test: Split, predicted: Integers) -> tuple[float, float]:
    """For the mean F1 of predictions [seeds, turns]. With one row, it covers only the sampling of dialogues."""
    scores = _scores(metric, test, predicted)
    low, high = _effect(scores if len(scores) > 1 else scores.repeat(2, 0), 1).interval  # a twin adds no variance
    return max(low, 0), min(high, 100)


def _scores(metric: Metric, test: Split, predicted: Integers) -> NDArray[np.float64]:
    """[seeds, 1 + dialogues]: on all dialogues, and then without each in turn."""
    scored = scored_dialogues(test)
    each = (metric.tally(test.labels, it, test.lengths)[scored] for it in predicted)
    return np.array([metric.of_tallies(np.concatenate([[it.sum(0)], it.sum(0) - it])) for it in each])


def _effect(differences: NDArray[np.float64], comparisons: int) -> Effect:
    by_seed, jackknife = differences[:, 0], differences[:, 1:]
    seeds, dialogues = jackknife.shape
    delta, seed_variance = float(by_seed.mean()), by_seed.var(ddof=1)
    # Other dialogues would move every seed's difference. What they move all alike is the covariance between seeds;
    # what they move for each seed apart is already in the spread of the seeds.
    covariance = (dialogues - 1) * np.cov(jackknife, bias=True)
    test_variance = max(covariance[~np.eye(seeds, dtype=bool)].mean(), 0)
    if not seed_variance + test_variance:
        return Effect(delta, (delta, delta), None)

    counts = np.unique(np.geomspace(seeds, MOST_SEEDS, 2000).round())
    variance = test_variance + seed_variance / counts
    freedom = variance**2 / (test_variance**2 / (dialogues - 1) + (seed_variance / counts) ** 2 / (counts - 1))  # Welch
    margins = stdtrit(freedom, 1 - FALSE_VERDICTS / comparisons / 2) * np.sqrt(variance)  # Bonferroni
    enough = counts[margins + ndtri(POWER) * np.sqrt(seed_variance / counts) < abs(delta)]
    margin = float(margins[0])
    return Effect(delta, (delta - margin, delta + margin), int(enough[0]) if enough.size else None)
