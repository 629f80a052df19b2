"""The one way onto Ray Tune. Every stage is a `Work` that hands out units and is told how they go."""

import os
import tempfile
import warnings
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from hcan.data.splits import Splits
from hcan.unit import Result, Unit
from tuning.cluster import Share
from tuning.work import Job, Work
from tuning.worker import Report, Worker, not_started

WORKER_RESTARTS = 2
# The study is the record, so Tune's own logs and snapshots are off. Its Ctrl-C handler would report success.
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True, repr=False)
class Order:
    """Keeps Tune from taking a unit apart."""

    unit: Unit


class _Unsaved:
    """Tune pickles its searcher and scheduler in order to restore them, which a study never asks of it."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        open(checkpoint_path, "wb").close()  # noqa: PTH123


class _Feeder(_Unsaved, Searcher):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self.work = work
        self.running: dict[str, tuple[Job, Result]] = {}

    def suggest(self, trial_id: str) -> Any:
        job = self.work.next_job()
        if job is None:
            return Searcher.FINISHED
        self.running[trial_id] = job, not_started(job.unit)
        return {"order": Order(job.unit)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if error:  # no restarts are left
            self.work.end(*self.running.pop(trial_id), None)


class _Judge(_Unsaved, FIFOScheduler):
    def __init__(self, feeder: _Feeder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.work, self.running = feeder.work, feeder.running

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        report: Report = result["report"].pop()
        job, latest = self.running[trial.trial_id][0], report.result
        if latest.status == "running" and (reason := self.work.reason_to_stop(job, latest)):
            latest = latest.stopped("pruned", reason)
        if latest.status == "running":
            self.running[trial.trial_id] = job, latest
            return self.CONTINUE
        del self.running[trial.trial_id]
        self.work.end(job, latest, report.outputs)
        return self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        """Tune would keep running averages of its own timers for every trial, at 15 kB each."""
        trial.metric_n_steps.clear()
        trial.metric_analysis.clear()

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Tune calls this before each restart too, so only note the cause."""
        job, latest = self.running[trial.trial_id]
        cause = str(trial.get_pickled_error()).strip().splitlines()[-1]
        reason = f"Its worker died {WORKER_RESTARTS + 1} times: {cause}"
        self.running[trial.trial_id] = job, latest.stopped("failed", reason)


def run_on_ray(work: Work, splits: Splits, share: Share) -> None:
    os.environ.update(TUNE_SETTINGS)
    feeder = _Feeder(work)
    trainable = tune.with_parameters(Worker, splits=splits, threads=share.threads, device=share.device)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        tuner = tune.Tuner(
            tune.with_resources(trainable, {"cpu": share.cpus, "gpu": share.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=feeder,
                scheduler=_Judge(feeder),
                num_samples=-1,
                max_concurrent_trials=share.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: str(trial.trial_id),
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                failure_config=tune.FailureConfig(max_failures=WORKER_RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:  # Tune wraps what `work` raises, such as a full disk
            raise error.__context__ or error from None
    if feeder.running:
        raise RuntimeError("Ray Tune returned with trials still running.")
