"""The contract between a stage and the scheduler."""

from dataclasses import dataclass
from typing import Protocol

from hcan.unit import Outputs, Result, Unit


@dataclass(frozen=True)
class Job:
    unit: Unit
    stage: str
    name: str
    trial: int | None = None
    weights: bool = True  # whether to keep them, if the unit is final


class Work(Protocol):
    def next_job(self) -> Job | None:
        """Called whenever a worker is free. After a None it is not called again."""

    def reason_to_stop(self, job: Job, result: Result) -> str | None:
        """Called after each epoch but the last."""

    def end(self, job: Job, result: Result, outputs: Outputs | None) -> None:
        """Called once for each job."""
