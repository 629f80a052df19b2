"""F1 scores, in percent, from a confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hcan.errors import UserError, suggest

UNLABELLED = -1


@dataclass(frozen=True)
class Metric:
    name: str  # weighted, macro or micro-without:CLASS
    labels: Sequence[str]

    def __post_init__(self) -> None:
        if self.left_out and self.left_out not in self.labels:
            raise UserError(f"--metric: the data have no class {self.left_out}. {suggest(self.left_out, self.labels)}")

    @property
    def left_out(self) -> str:
        return self.name.partition(":")[2]

    def __call__(self, gold: NDArray[np.int64], predicted: NDArray[np.int64]) -> float:
        classes, scored = len(self.labels), gold != UNLABELLED
        pairs = gold[scored] * classes + predicted[scored]
        confusion = np.bincount(pairs, minlength=classes**2).reshape(classes, classes)  # [gold, predicted]
        hits, support = confusion.diagonal(), confusion.sum(1)
        mentions = support + confusion.sum(0)
        if self.left_out:
            kept = np.array(self.labels) != self.left_out
            return float(200 * hits[kept].sum() / max(mentions[kept].sum(), 1))
        per_class = 200 * hits / np.maximum(mentions, 1)
        return float(np.average(per_class, weights=support if self.name == "weighted" else mentions > 0))
