"""What a command says when it is done."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np

from hcan.cli import Answer
from hcan.console import table
from hcan.data.official import BENCHMARKS
from hcan.data.splits import Split
from hcan.metrics import UNLABELLED, Metric
from tuning.final import Final
from tuning.record import Record, Selection
from tuning.space import Space
from tuning.study import Study
from tuning.tracking import tracking_uri, without_credentials


def spread(scores: Sequence[float]) -> str:
    return f"{mean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if len(scores) > 1 else "")


def scores_of(runs: Sequence[Record]) -> dict[str, list[float]]:
    return {
        "dev_f1": [run.result.dev_f1 for run in runs],
        "test_f1": [run.result.test_f1 for run in runs if run.result.test_f1 is not None],
    }


def describe_winner(title: str, selection: Selection, space: Space) -> str:
    winner, values = selection.candidates[0], selection.config.flat()
    confirmed = f"validation F1 {spread(winner.dev_f1)} on fresh seeds" if winner.dev_f1 else "not confirmed"
    rows = [
        (f"  {key}", f"{values[key]:.3g}" if isinstance(values[key], float) else values[key])
        for key in space.dimensions
    ]
    return f"\n{title}: trial {winner.trial} wins, of {selection.trials} ({confirmed})\n{table(rows)}\n"


def summarise(study: Study, final: Final, files: Path) -> Answer:
    header, splits = study.header, study.features.splits
    metric = Metric(header.metric, splits.labels)
    commonest = np.bincount(splits.train.labels[splits.train.labels != UNLABELLED]).argmax()

    def majority(split: Split | None) -> float:
        assert split
        return metric(split.labels, np.full_like(split.labels, commonest))

    ours, no_context = scores_of(final.runs), scores_of(final.no_context)
    majority_class = {"dev_f1": majority(splits.dev), "test_f1": majority(splits.test)}
    paper = BENCHMARKS[header.kind].paper_f1 if header.kind in BENCHMARKS and header.metric == "weighted" else None
    seeds = f"{len(final.runs)} seed{'s' * (len(final.runs) > 1)}"
    rows = [
        (f"HCAN, {seeds}", *map(spread, ours.values())),
        (f"No context, {seeds}", *map(spread, no_context.values())),
        ("Majority class", *(f"{score:.2f}" for score in majority_class.values())),
        *([("The paper (RoBERTa-large)", "", f"{paper:.2f}")] if paper else []),
    ]
    data: dict[str, Any] = {
        **ours,
        "seeds": [run.result.unit.seed for run in final.runs],
        "metric": header.metric,
        "synthetic": header.kind == "demo",
        "no_context": no_context,
        "majority_class": majority_class,
        "paper_test_f1": paper,
        "study": str(study.folder),
        "files": str(files),
    }
    names = ", ".join(
        name for name in ("best.yaml", "config.yaml", "trials.parquet", "model") if (files / name).exists()
    )
    lines = [
        table(rows, (f"{header.metric} F1, mean ± SD", "validation", "test")),
        f"\nFiles:  {files}  ({names})",
        f"MLflow: {without_credentials(tracking_uri())}  (run `mlflow ui`)",
    ]
    return Answer(data, "\n".join(lines))
