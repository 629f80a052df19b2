"""F1 scores, in percent, from counts for each class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hcan.errors import UserError, suggest

UNLABELLED = -1
Integers = NDArray[np.int64]


def class_f1(tallies: Integers) -> NDArray[np.float64]:
    """[..., 3, classes] to [..., classes]."""
    hits, support, claims = np.moveaxis(tallies, -2, 0)
    return np.asarray(200 * hits / np.maximum(support + claims, 1))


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

    def __call__(self, gold: Integers, predicted: Integers) -> float:
        return float(self.of_tallies(self.tally(gold, predicted, [len(gold)])[0]))

    def tally(self, gold: Integers, predicted: Integers, lengths: Sequence[int] | Integers) -> Integers:
        """[groups, 3, classes]: hits, true labels and predictions in groups of consecutive turns. They add up."""
        groups, classes, scored = len(lengths), len(self.labels), gold != UNLABELLED
        first_cell = np.repeat(np.arange(groups) * classes, lengths)
        counted = (first_cell + gold)[gold == predicted], (first_cell + gold)[scored], (first_cell + predicted)[scored]
        return np.stack([np.bincount(cells, minlength=groups * classes).reshape(groups, -1) for cells in counted], 1)

    def of_tallies(self, tallies: Integers) -> NDArray[np.float64]:
        """[..., 3, classes] to [...]."""
        if self.left_out:
            return class_f1(tallies[..., np.array(self.labels) != self.left_out].sum(-1, keepdims=True))[..., 0]
        weights = tallies[..., 1, :] if self.name == "weighted" else tallies.any(-2)
        return np.asarray((class_f1(tallies) * weights).sum(-1) / np.maximum(weights.sum(-1), 1))
