"""Which worker gets which job, as workers start, finish, run out of memory and die.

A job goes only to a worker that has just come free, so it is chosen as late as possible and never waits for a machine.
A new worker first gets an empty order. That order is also what makes an autoscaler launch machines.
"""

import time
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Protocol

from hcan.console import say, say_once
from hcan.errors import UserError
from hcan.unit import Result
from tuning.machines import PATIENCE_SECONDS, is_running
from tuning.shares import Share
from tuning.work import Job, Work
from tuning.worker import Order, Report, not_started

ATTEMPTS = 3  # of a job whose worker dies while its machine lives, and of each worker that dies as it starts
QUIET_SECONDS = 60  # when no run has ended for this long, an epoch is reported


class Capacity(Protocol):
    share: Share

    @property
    def most_slots(self) -> int: ...

    def enlarge(self, too_small: Share) -> None: ...


@dataclass
class _Seat:
    """A Tune trial that has not ended."""

    share: Share
    node_id: str | None = None
    job: Job | None = None
    latest: Result | None = None


class Dispatcher:
    def __init__(self, work: Work, capacity: Capacity) -> None:
        self.work, self.capacity = work, capacity
        self.starting: dict[str, _Seat] = {}
        self.busy: dict[str, _Seat] = {}
        self._free: _Seat | None = None
        self._again: deque[Job] = deque()
        self._deaths: defaultdict[str, list[str]] = defaultdict(list)  # for each unit, on which machines
        self._failed_starts: list[str] = []  # their causes, since a worker last reported
        self._speak_up_at = time.monotonic() + PATIENCE_SECONDS
        self._quiet_since = time.monotonic()

    @property
    def is_done(self) -> bool:
        return not (self.busy or self._again or self.work.jobs_left())

    def order_for(self, trial_id: str) -> Order | None:
        share, free, self._free = self.capacity.share, self._free, None
        self._watch_for_workers(share)
        if free and free.share == share and (job := self._next_job()):
            self.busy[trial_id] = _Seat(share, free.node_id, job, not_started(job.unit))
            return Order(job.unit, share)
        has_room = len(self.busy) + len(self.starting) < self.capacity.most_slots
        if has_room and len(self.starting) < len(self._again) + self.work.jobs_left():
            self.starting[trial_id] = _Seat(share)
            return Order(None, share)
        return None

    def _next_job(self) -> Job | None:
        return self._again.popleft() if self._again else self.work.next_job() if self.work.jobs_left() else None

    def _watch_for_workers(self, share: Share) -> None:
        if self.busy:
            self._speak_up_at = time.monotonic() + PATIENCE_SECONDS
        elif len(self._failed_starts) >= ATTEMPTS * self.capacity.most_slots:
            raise UserError(f"Workers die as they start: {self._failed_starts[-1]}")
        elif time.monotonic() > self._speak_up_at:
            say(f"Waiting for the cluster to have {share} free. `ray status` shows who has them.")
            self._speak_up_at += 20 * PATIENCE_SECONDS

    def on_report(self, trial_id: str, report: Report, node_id: str) -> bool:
        """Whether the trial goes on."""
        self._failed_starts.clear()
        if trial_id in self.starting:
            self._free = _Seat(self.starting.pop(trial_id).share, node_id)
            return False
        seat, result = self.busy[trial_id], report.result
        assert seat.job and result
        if result.status == "running" and (reason := self.work.reason_to_stop(seat.job, result)):
            result = result.stopped("pruned", reason)
        if result.status == "running":
            seat.node_id, seat.latest = node_id, result
            if time.monotonic() - self._quiet_since > QUIET_SECONDS:
                say(f"{seat.job.name} is at epoch {len(result.epochs)}; its best validation F1 is {result.dev_f1:.2f}")
                self._quiet_since = time.monotonic()
            return True
        self._free, self._quiet_since = self.busy.pop(trial_id), time.monotonic()
        if report.out_of_memory and 0 < seat.share.gpus < 1:
            self.capacity.enlarge(seat.share)
            say(f"{seat.job.name} ran out of GPU memory. It starts again, and trials now get {self.capacity.share}.")
            self._again.append(seat.job)
        else:
            if seat.share.gpus and result.environment.get("device") == "cpu":
                say_once(
                    "Trials ran on the CPU: Ray gave them a GPU that PyTorch cannot use. Check your build of torch."
                )
            self.work.end(seat.job, result, report.outputs)
        return False

    def on_death(self, trial_id: str, cause: str) -> None:
        if self.starting.pop(trial_id, None):
            self._failed_starts.append(cause)
            if self.busy:  # otherwise it ends the command
                say_once(f"A worker died as it started: {cause}")
            return
        seat = self.busy.pop(trial_id)
        assert seat.job and seat.latest and seat.node_id
        (nodes := self._deaths[seat.job.unit.key]).append(seat.node_id)
        # A lost machine says nothing against the config. Ray takes a minute to notice one, so ask about each anew.
        if sum(map(is_running, nodes)) < ATTEMPTS:
            say(f"{seat.job.name} lost its worker, and starts again.")
            self._again.append(seat.job)
        else:
            self.work.end(seat.job, seat.latest.stopped("failed", f"Its worker died {ATTEMPTS} times: {cause}"), None)
