from collections import Counter, deque
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcan.errors import UserError
from hcan.unit import Epoch, Unit
from tests.helpers import tiny_config
from tuning import dispatch
from tuning.dispatch import ATTEMPTS, Dispatcher
from tuning.shares import Share
from tuning.work import Job
from tuning.worker import Report, not_started

JOBS = [Job(Unit(config=tiny_config(), data_hash="", seed=seed), "stage", f"seed {seed}") for seed in range(6)]


@dataclass
class Stage:
    """Both the work and the cluster's capacity."""

    most_slots: int
    share: Share = Share(1, 0.25, 1, "auto")  # noqa: RUF009
    jobs: deque = field(default_factory=lambda: deque(JOBS))
    ended: list = field(default_factory=list)

    def jobs_left(self):
        return len(self.jobs)

    def next_job(self):
        return self.jobs.popleft()

    def reason_to_stop(self, job, result):
        return None

    def end(self, job, result, outputs):
        self.ended.append((job, result))

    def enlarge(self, too_small):
        self.share = replace(self.share, gpus=max(2 * too_small.gpus, self.share.gpus))


@given(st.integers(1, 8), st.randoms(use_true_random=True))
def test_whatever_befalls_the_workers_each_job_ends_once(slots, rng):
    stage, orders, deaths, numbers = Stage(slots), {}, Counter(), iter(map(str, range(10_000)))
    dispatcher, lost = Dispatcher(stage, stage), set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "is_running", lambda node_id: node_id not in lost)
        while not dispatcher.is_done:
            while order := dispatcher.order_for(trial := next(numbers)):
                orders[trial] = order
            assert 0 < len(orders) <= slots
            order = orders.pop(trial := rng.choice(sorted(orders)))
            event = rng.choice(["finished", "out of memory", "worker died", "machine lost"])
            if not order.unit:
                dispatcher.on_report(trial, Report(), "node")
            elif event in ("worker died", "machine lost"):
                deaths[order.unit.seed] += event == "worker died"
                dispatcher.on_report(trial, Report(not_started(order.unit)), node := f"node of {trial}")
                lost |= {node} if event == "machine lost" else set()
                dispatcher.on_death(trial, "killed")
            elif event == "out of memory":
                result = not_started(order.unit).stopped("failed", f"memory at {order.share.gpus}")
                dispatcher.on_report(trial, Report(result, out_of_memory=True), "node")
            else:
                dispatcher.on_report(
                    trial, Report(not_started(order.unit).model_copy(update={"status": event})), "node"
                )
    assert sorted(job.name for job, _ in stage.ended) == [job.name for job in JOBS]
    for job, result in stage.ended:
        died = deaths[job.unit.seed] == ATTEMPTS
        assert result.reason in (["Its worker died 3 times: killed"] if died else [None, "memory at 1.0"])


def test_workers_that_never_start_end_the_command_with_the_cause():
    dispatcher = Dispatcher(stage := Stage(1), stage)
    for attempt in map(str, range(ATTEMPTS)):
        assert dispatcher.order_for(attempt).unit is None
        dispatcher.on_death(attempt, "No module named 'hcan'")
    with pytest.raises(UserError, match="die as they start: No module named 'hcan'"):
        dispatcher.order_for("next")
    assert len(stage.jobs) == len(JOBS)


def test_a_long_run_reports_an_epoch_once_a_minute(monkeypatch, capsys):
    stage, now, epochs = Stage(1), 0, ()
    monkeypatch.setattr(dispatch, "time", SimpleNamespace(monotonic=lambda: now))
    dispatcher = Dispatcher(stage, stage)
    dispatcher.order_for("start")
    dispatcher.on_report("start", Report(), "node")
    started = not_started(dispatcher.order_for("run").unit)
    for score in 10, 30, 20, 40, 50, 60, 70:
        now += 25
        epochs += (Epoch(losses={}, dev_f1=score, train_seconds=25, seconds=25),)
        dispatcher.on_report("run", Report(started.model_copy(update={"epochs": epochs})), "node")
    assert capsys.readouterr().err.splitlines() == [
        "seed 0 is at epoch 3; its best validation F1 is 30.00",
        "seed 0 is at epoch 6; its best validation F1 is 60.00",
    ]
