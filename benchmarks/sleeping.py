"""`tuning.search` with workers that only sleep. Usage: python -m benchmarks.sleeping EPOCH_SECONDS [its options]"""

import random
import sys
import time
from typing import Any
from unittest import mock

from hcan.cli import run
from hcan.unit import Epoch, Result, Unit
from tuning.search import parser, search
from tuning.session import Session


def sleeping_worker(seconds: float) -> type:
    from tuning.worker import Report, Worker, not_started

    class Sleeper(Worker):
        result: Result | None = None

        def get_ready(self) -> Report:
            return Report()

        def train_epoch(self, unit: Unit) -> Report:
            result = self.result if self.result and self.result.unit == unit else not_started(unit)
            time.sleep(seconds)
            score = random.Random(unit.key).uniform(50, 60)
            epochs = *result.epochs, Epoch(losses={}, dev_f1=score, train_seconds=seconds, seconds=seconds)
            status = "finished" if len(epochs) == unit.config.train.epochs else "running"
            self.result = result.model_copy(update={"epochs": epochs, "ended": time.time(), "status": status})
            return Report(self.result)

    return Sleeper


if __name__ == "__main__":
    epoch_seconds, run_stage = float(sys.argv.pop(1)), Session.run

    def run_asleep(session: Session, *arguments: Any, **options: Any) -> None:
        _ = session.cluster.pool  # which imports Ray as the product does
        with mock.patch("tuning.scheduling.Worker", sleeping_worker(epoch_seconds)):
            run_stage(session, *arguments, **options)

    with mock.patch.object(Session, "run", run_asleep):
        run(parser(), search)
