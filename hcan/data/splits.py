"""All that a training run is handed of the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Split:
    """Dialogues laid end to end."""

    features: NDArray[np.floating[Any]]  # [turns, feature size]
    speakers: NDArray[np.int64]  # [turns]; only equality within a dialogue matters
    labels: NDArray[np.int64]  # [turns]; an index into Splits.labels, or UNLABELLED
    lengths: NDArray[np.int64]  # [dialogues]


@dataclass(frozen=True)
class Splits:
    labels: tuple[str, ...]
    train: Split
    dev: Split
    test: Split | None

    def without_test(self) -> "Splits":
        return replace(self, test=None)
