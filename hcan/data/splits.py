"""All that a training run is handed of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Sizes:
    """All that a model needs to know of the data."""

    features: int
    classes: int
    columns: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    """Dialogues laid end to end."""

    features: Vectors  # [turns, feature size]
    speakers: NDArray[np.int64]  # [turns]; only equality within a dialogue matters
    labels: NDArray[np.int64]  # [turns]; an index into Splits.labels, or UNLABELLED
    lengths: NDArray[np.int64]  # [dialogues]
    columns: Mapping[str, Vectors] = field(default_factory=dict)  # further features for a backbone, [turns, size]

    def first(self, dialogues: int) -> "Split":
        rows = slice(self.lengths[:dialogues].sum())
        columns = {name: vectors[rows] for name, vectors in self.columns.items()}
        return Split(self.features[rows], self.speakers[rows], self.labels[rows], self.lengths[:dialogues], columns)


@dataclass(frozen=True)
class Splits:
    labels: tuple[str, ...]
    train: Split
    dev: Split
    test: Split | None

    @property
    def sizes(self) -> Sizes:
        columns = {name: vectors.shape[1] for name, vectors in self.train.columns.items()}
        return Sizes(self.train.features.shape[1], len(self.labels), columns)

    def without_test(self) -> "Splits":
        return replace(self, test=None)
