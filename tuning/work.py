"""The contract between a stage and the scheduler."""

from dataclasses import dataclass
from typing import Protocol

from hcan.config import Config
from hcan.unit import Outputs, Result, Unit


@dataclass(frozen=True)
class Job:
    unit: Unit
    stage: str
    name: str
    trial: int | None = None
    weights: bool = True  # whether to keep them, if the unit is final


class Work(Protocol):
    def largest_configs(self) -> list[Config]:
        """No job needs more memory than all of these."""

    def jobs_left(self) -> float:
        """At most this many are still to be handed out. Once it is 0 and none is running, the stage ends."""

    def next_job(self) -> Job | None:
        """Called when a worker is free and jobs are left. After a None, none are."""

    def reason_to_stop(self, job: Job, result: Result) -> str | None:
        """Called after each epoch but the last."""

    def end(self, job: Job, result: Result, outputs: Outputs | None) -> None:
        """Called once for each job."""
