"""A stand-in for Ray, on which tests dictate scores and time."""

from dataclasses import dataclass, field

import numpy as np
import safetensors.torch

from hcan.model.network import HCAN
from hcan.unit import Epoch, Outputs, Result
from tests.helpers import tiny_config
from tuning.artifacts import write_final, write_winner
from tuning.final import retrain
from tuning.record import Budget, SearchPlan
from tuning.searches import SearchLog
from tuning.selection import choose_winner
from tuning.session import Session
from tuning.space import Range, Space

EPOCHS = 2  # too few for a rung
PLAN = SearchPlan(
    space=Space(base=tiny_config({"train.epochs": EPOCHS}), dimensions={"loss.alpha": Range(low=0.0, high=1.0)}),
    seed=0,
    sampler="random",
    cold=False,
)


@dataclass
class Script:
    """One worker whose epochs take five seconds. `scores` is by job name; None fails the job, and the default is 50."""

    session: Session
    scores: dict = field(default_factory=dict)
    now: float = 0
    ran: list = field(default_factory=list)
    had_test: dict = field(default_factory=dict)

    def run(self, work, features, with_test):
        splits = features.splits if with_test else features.splits.without_test()
        while work.jobs_left() and (job := work.next_job()):
            self.ran.append(job.name)
            self.had_test[job.stage.split("-")[0]] = splits.test is not None
            score, result = self.scores.get(job.name, 50), Result(unit=job.unit, started=self.now, ended=self.now)
            if isinstance(score, BaseException):
                raise score
            while result.status == "running":
                self.now += 5
                epochs = *result.epochs, Epoch(losses={}, dev_f1=score or 99, train_seconds=5, seconds=5)
                environment = {"threads": "1", "device": "cpu"}
                result = result.model_copy(update={"epochs": epochs, "ended": self.now, "environment": environment})
                if len(epochs) == EPOCHS:
                    result = result.model_copy(update={"status": "finished" if score else "failed", "test_f1": 1})
                elif reason := work.reason_to_stop(job, result):
                    result = result.stopped("pruned", reason)
            work.end(job, result, untrained(job.unit, splits) if job.unit.final else None)

    def search(self, trials=None, seconds=None):
        self.ran.clear()
        return choose_winner(
            self.session, SearchLog(self.session.study), PLAN, Budget(trials=trials, seconds=seconds), 0
        )

    def finish(self, selection):
        write_winner(self.session.study)
        write_final(self.session.study, retrain(self.session, selection.config, 0, 2).config)

    def confirming(self, trial, *scores):
        self.scores |= {f"trial {trial}, seed {900 + index}": score for index, score in enumerate(scores)}


def untrained(unit, splits):
    network = HCAN(splits.sizes, unit.config, unit.seed)
    guesses = {"test": np.ones((len(splits.test.labels), len(splits.labels)), np.float32)}
    return Outputs(safetensors.torch.save(network.state_dict()), guesses)
