"""The one way onto Ray Tune. Every stage is a `Work`, and each of its units is a trial."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from hcan.errors import UserError
from hcan.files import code_version
from hcan.plugins import imported_sources
from tuning.dispatch import Capacity, Dispatcher
from tuning.work import Work
from tuning.worker import Worker


class _Dispatching:
    """Tune pickles its parts in order to restore them, which a study never asks of it."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        open(checkpoint_path, "wb").close()  # noqa: PTH123


class _Feeder(_Dispatching, Searcher):
    def suggest(self, trial_id: str) -> Any:
        if order := self.dispatcher.order_for(trial_id):
            return {"order": order}
        return Searcher.FINISHED if self.dispatcher.is_done else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _Stopper(_Dispatching, tune.Stopper):
    """Ends a stage without waiting for workers that have yet to start."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.dispatcher.is_done


class _Judge(_Dispatching, FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The newest gets the actor that has just come free. Tune would give it to one whose own is starting."""
        _forget_ended_trials(tune_controller._tune_controller)
        waiting = [trial for trial in tune_controller.get_trials() if trial.status == Trial.PENDING]
        return max(waiting[::-1], key=lambda trial: trial.trial_id in self.dispatcher.busy, default=None)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self.dispatcher.on_report(trial.trial_id, result["report"].pop(), result["node_id"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        # Tune has just written this file. `get_error` looks for a copy, which only its snapshots make.
        cause = Path(trial.error_file).read_text().strip().splitlines()[-1]
        self.dispatcher.on_death(trial.trial_id, cause)


class _Silent(TrialProgressCallback):
    """In place of Tune's own, which keeps every trial even when it prints nothing."""

    def log_result(self, trial: Trial, result: dict[str, Any], error: bool = False) -> None:
        pass

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        pass


def _forget_ended_trials(controller: Any) -> None:
    """Tune would keep each, at 40 kB, and look through them all at every step."""
    for ended in controller._stopped_trials, controller._failed_trials:
        for trial in ended:
            controller._trials.remove(trial)
            controller._trials_to_cache.discard(trial)
            controller._live_trials.discard(trial)
        ended.clear()


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    share = config["order"].share
    return tune.PlacementGroupFactory([{"CPU": share.cpus, "GPU": share.gpus}])


def run_on_ray(work: Work, sent: list[Any], capacity: Capacity) -> None:
    dispatcher = Dispatcher(work, capacity)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        worker = tune.with_parameters(Worker, sent=sent, code=code_version(), backbones=imported_sources())
        tuner = tune.Tuner(
            tune.with_resources(worker, _resources),
            tune_config=tune.TuneConfig(
                search_alg=_Feeder(dispatcher),
                scheduler=_Judge(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: str(trial.trial_id),
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Silent()],
                stop=_Stopper(dispatcher),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:  # Tune wraps what `work` raises, such as a full disk
            raise error.__context__ or error from None
        except RuntimeError as error:
            if isinstance(error.__cause__, OutOfMemoryError):  # Tune cannot go on after this one
                raise UserError(
                    "A machine ran out of memory. Run the command again with a lower --concurrency."
                ) from None
            raise
    if dispatcher.busy:
        raise RuntimeError("Ray Tune returned with trials still running.")
