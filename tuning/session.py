"""One command's hold on a study: it runs stages on Ray and records what comes back."""

import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version

from hcan.config import Config
from hcan.console import Advance, progress, say
from hcan.folders import STUDY_FILE
from hcan.request import Request
from hcan.unit import Outputs, Result
from tuning.clock import Clock
from tuning.cluster import Cluster
from tuning.record import OUT_OF_TIME, Record
from tuning.shares import Resources
from tuning.study import Study, locked, open_study
from tuning.tracking import Tracker
from tuning.work import Job, Work

STAGE_START_SECONDS = 5  # each stage starts its own workers


class Session:
    def __init__(self, study: Study, cluster: Cluster, tracker: Tracker, encoding_seconds: float) -> None:
        self.study, self.cluster, self.tracker = study, cluster, tracker
        self.encoding_seconds = encoding_seconds  # which --time does not count
        self.libraries = {name: version(name) for name in ("ray", "optuna", "mlflow")}

    def run(self, work: Work, with_test: bool) -> None:
        self.cluster.pool.run(work, self.study.features, with_test)

    def record(self, job: Job, result: Result, outputs: Outputs | None, clock: Clock | None) -> Record:
        record = Record(
            id=uuid.uuid4().hex[:16],
            stage=job.stage,
            name=job.name,
            trial=job.trial,
            clock_seconds=clock.seconds if clock else None,
            has_weights=job.weights,
            libraries=self.libraries,
            result=result,
        )
        self.study.add(record, outputs)
        self.tracker.notify()
        return record

    def run_jobs(
        self, title: str, jobs: Sequence[Job], clock: Clock | None = None, with_weights: bool = False
    ) -> list[Record | None]:
        """Train the units that are not finished yet. Returns each job's record, or None where time ran out."""

        def finished(job: Job) -> Record | None:
            return self.study.finished(job.unit, with_weights)

        waiting = list({job.unit.key: job for job in jobs if not finished(job)}.values())
        with progress(title, len(waiting), "run") as advance:
            work = _Listed(self, deque(waiting), advance, clock)
            if waiting and work.has_time_for(STAGE_START_SECONDS):
                self.run(work, with_test=all(job.unit.final for job in waiting))
        return [finished(job) or work.ended.get(job.unit.key) for job in jobs]

    @contextmanager
    def stage(self, key: str, kind: str, title: str | None = None, config: Config | None = None) -> Iterator[None]:
        with self.study.stage(key, kind, title, config):
            self.tracker.notify()
            yield
        self.tracker.notify()


@dataclass
class _Listed:
    """Work that is known beforehand."""

    session: Session
    jobs: deque[Job]
    advance: Advance
    clock: Clock | None
    ended: dict[str, Record] = field(default_factory=dict)
    epoch_seconds: float = 0  # of the latest, as a guess at the next run's first

    def has_time_for(self, seconds: float) -> bool:
        return self.clock is None or seconds < self.clock.seconds_left

    def largest_configs(self) -> list[Config]:
        return [job.unit.config for job in self.jobs]

    def jobs_left(self) -> float:
        return len(self.jobs) if self.has_time_for(self.epoch_seconds) else 0

    def next_job(self) -> Job | None:
        return self.jobs.popleft()

    def reason_to_stop(self, job: Job, result: Result) -> str | None:
        self.advance(0)
        self.epoch_seconds = result.epochs[-1].seconds
        return None if self.has_time_for(self.epoch_seconds) else OUT_OF_TIME

    def end(self, job: Job, result: Result, outputs: Outputs | None) -> None:
        record = self.ended[job.unit.key] = self.session.record(job, result, outputs, self.clock)
        say(describe(record))
        self.advance(1)


def describe(record: Record) -> str:
    result = record.result
    if result.status == "failed":
        return f"{record.name}: failed. {result.reason}"
    ending = f"stopped, {result.reason}" if result.reason else f"best at {result.best_epoch}"
    return f"{record.name}: validation F1 {result.dev_f1:.2f} ({len(result.epochs)} epochs, {ending})"


@contextmanager
def open_session(request: Request, cluster: Cluster, configs: Sequence[Config]) -> Iterator[Session]:
    """`configs` cover the backbones that will be trained."""
    folder = request.study()
    columns = request.dataset.conversations.further({name for config in configs for name in config.columns})
    with locked(folder):
        if cluster.resources != Resources() and not (folder / STUDY_FILE).exists():
            _ = cluster.pool  # a mistake in these options should not wait for the encoder
        start = time.monotonic()
        study = open_study(folder, request.dataset, request.config, cluster.resources.device, cluster.encode)
        encoding_seconds = time.monotonic() - start if request.config.encoder else 0
        study.add_columns(columns)
        for config in {config.model.backbone: config for config in configs[::-1] if config.model.is_own}.values():
            from hcan.model.network import HCAN

            HCAN(study.features.splits.sizes, config)  # a mistake in it shows here, once, and not in every trial
        with Tracker(study) as tracker:
            yield Session(study, cluster, tracker, encoding_seconds)
