"""The unit of work: a config, features and a seed give a result. All of it is plain values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from hcan.config import Config
from hcan.files import digest

# Raise this when the same config, data and seed come to mean another computation, beyond rounding.
MATHEMATICS = 1


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Unit(Value):
    config: Config
    data_hash: str
    seed: int
    final: bool = False  # scores the test split, and returns weights and probabilities
    mathematics: int = MATHEMATICS

    @property
    def key(self) -> str:
        return digest([self.config.key, self.data_hash, self.seed, self.final, self.mathematics])


class Epoch(Value):
    losses: dict[str, float]
    dev_f1: float
    train_seconds: float
    seconds: float  # with validation


class Result(Value):
    unit: Unit
    status: Literal["running", "finished", "pruned", "failed"] = "running"
    reason: str | None = None  # why it was pruned or failed
    epochs: tuple[Epoch, ...] = ()
    test_f1: float | None = None
    started: float  # Unix time
    ended: float
    environment: dict[str, str] = {}

    @property
    def curve(self) -> list[float]:
        return [epoch.dev_f1 for epoch in self.epochs]

    @property
    def dev_f1(self) -> float:
        """The best so far."""
        return max(self.curve)

    @property
    def best_epoch(self) -> int:
        """Counted from 1; the earliest of equals."""
        return self.curve.index(self.dev_f1) + 1

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds for epoch in self.epochs)

    def stopped(self, status: Literal["pruned", "failed"], reason: str) -> "Result":
        return self.model_copy(update={"status": status, "reason": reason})


@dataclass(frozen=True)
class Outputs:
    """What a final unit has at its best epoch."""

    weights: bytes  # safetensors
    probabilities: dict[str, NDArray[np.float32]]  # for dev and test: [turns, classes]
