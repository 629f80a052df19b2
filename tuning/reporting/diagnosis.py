"""Closer looks at one study: its search, its errors and its cost."""

import math
from statistics import mean

import numpy as np
from numpy.typing import NDArray

from hcan.console import spread
from hcan.data.splits import Split
from hcan.metrics import UNLABELLED, class_f1
from tuning.findings import held_out, metric_of, predictions, trained_models
from tuning.record import Record
from tuning.space import Choice
from tuning.study import Study

EDGE_SHARE = 0.05  # of a range, on its own scale
Grid = list[list[str]]  # the first row is the header


def seed_luck(study: Study) -> str:
    winner = study.state.selections[-1].candidates[0]
    searched = next((it.result.dev_f1 for it in study.trials if it.trial == winner.trial and it.result.epochs), None)
    if searched is None:
        return f"Trial {winner.trial} won. Its record has been deleted."
    text = f"Trial {winner.trial} won. It had validation F1 {searched:.2f} in the search"
    text += f", and {spread(winner.dev_f1)} on the confirming seeds." if winner.dev_f1 else "."
    if final := [run.result.dev_f1 for run in study.final_runs(study.winner)]:
        luck = searched - mean(final)
        text += f" On the final seeds, which chose nothing, it has {spread(final)}: "
        text += f"about {luck:.2f} of its search score was seed luck." if luck > 0 else "its search score was no fluke."
    return text


def edge_notices(study: Study) -> list[str]:
    assert study.winner
    assert study.state.plan
    notices, values = [], study.winner.flat()
    for key, dimension in study.state.plan.space.dimensions.items():
        value, scale = values[key], float
        if isinstance(dimension, Choice):
            if isinstance(value, str | bool) or len(dimension.choice) < 3:  # one of two is always an edge
                continue
            low, high, margin = min(dimension.choice), max(dimension.choice), 0.0
        else:
            low, high, margin = dimension.low, dimension.high, EDGE_SHARE
            scale = math.log if dimension.log else float  # type: ignore[assignment]
        place = (scale(value) - scale(low)) / (scale(high) - scale(low))
        at_floor = isinstance(value, int) and value == 1  # no count goes lower
        if min(place, 1 - place) <= margin and not at_floor:
            end = "lower" if place < 0.5 else "upper"
            notices.append(
                f"{key} = {value:.3g} is at the {end} edge of {low} to {high}. A better value may lie beyond."
            )
    return notices


def emotion_shifts(split: Split) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which turns change, and which keep, the label of their speaker's last labelled turn in the dialogue."""
    shifts, stays = np.zeros((2, len(split.labels)), bool)
    voices = zip(np.repeat(range(len(split.lengths)), split.lengths).tolist(), split.speakers.tolist(), strict=True)
    last: dict[tuple[int, int], int] = {}
    for row, (voice, label) in enumerate(zip(voices, split.labels.tolist(), strict=True)):
        if label != UNLABELLED:
            if voice in last:
                (stays if last[voice] == label else shifts)[row] = True
            last[voice] = label
    return shifts, stays


def breakdown(study: Study) -> Grid:
    """Test F1 for each class, and by whether the speaker's emotion shifts."""
    metric, test = metric_of(study), held_out(study)
    models = {name: predictions(study, runs) for name, runs in trained_models(study).items()}
    by_class = [
        class_f1(np.concatenate([metric.tally(test.labels, run, [len(run)]) for run in runs]))
        for runs in models.values()
    ]
    rows = [["", "turns", *models]]
    for index, label in enumerate(metric.labels):
        turns = (test.labels == index).sum()
        rows.append([label, str(turns), *(spread(it[:, index].tolist()) if turns else "" for it in by_class)])
    for title, chosen in zip(("Emotion shifts", "Emotion stays"), emotion_shifts(test), strict=True):
        scores = ([metric(test.labels[chosen], run[chosen]) for run in runs] for runs in models.values())
        rows.append([title, str(chosen.sum()), *(spread(it) if chosen.any() else "" for it in scores)])
    return rows


def confusion(study: Study, runs: list[Record]) -> NDArray[np.float64]:
    """[true, predicted]: percent of each true class, over all seeds."""
    gold, classes = held_out(study).labels, len(metric_of(study).labels)
    pairs = (gold * classes + predictions(study, runs))[:, gold != UNLABELLED]
    counts = np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)
    return np.asarray(100 * counts / np.maximum(counts.sum(1, keepdims=True), 1))


def compute_used(study: Study) -> Grid:
    groups: dict[str, list[Record]] = {}
    for record in study.records:
        groups.setdefault(study.state.stages[record.stage].kind, []).append(record)
    rows = [["stage", "runs", "epochs", "worker minutes", "hardware"]]
    for kind, records in (groups | {"all": study.records}).items():
        results = [record.result for record in records]
        epochs, minutes = sum(len(it.epochs) for it in results), sum(it.seconds for it in results) / 60
        hardware = sorted({it.environment["hardware"] for it in results if "hardware" in it.environment})
        rows.append([kind, str(len(results)), str(epochs), f"{minutes:.1f}", ", ".join(hardware)])
    return rows
