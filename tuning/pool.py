"""The machines of a connected Ray as they come and go, and each stage's share of them."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import ray

from hcan.console import say
from hcan.data.features import Features
from hcan.data.splits import Splits
from hcan.errors import UserError
from hcan.memory import training_bytes
from tuning import machines
from tuning.scheduling import run_on_ray
from tuning.shares import Machines, Resources, Share, default_gpu_share, memory_share, share_out, usable
from tuning.work import Work

POLL_SECONDS = 2  # for machines that join or leave
GUESSED_GPU_SHARE = 0.25  # until the configs and the card are known


class Pool:
    def __init__(self, asked: Resources, is_private: bool) -> None:
        self.asked, self.is_private = asked, is_private
        self._launchable = [] if is_private else machines.launchable()
        self._polled: tuple[float, Machines] = -math.inf, []
        self._least_gpus = 0.0  # raised whenever a trial runs out of memory
        self._announced: Share | None = None
        self._sent: tuple[Features | None, list[object]] = None, []
        self._waited_seconds = 0.0
        if not any(machine.get("CPU") for machine in self._reachable):  # a bare head, whose workers have yet to join
            self._wait(with_gpu=False)
        fitting, self.on_gpus = usable(self._reachable, asked)
        self.share = share_out(fitting, asked, (asked.gpus_per_trial or GUESSED_GPU_SHARE) * self.on_gpus)

    @property
    def _running(self) -> Machines:
        if time.monotonic() - self._polled[0] > POLL_SECONDS:
            self._polled = time.monotonic(), machines.running()
        return self._polled[1]

    @property
    def _reachable(self) -> Machines:
        def size(these: Machines) -> list[float]:
            return [sum(machine.get(kind, 0) for machine in these) for kind in ("GPU", "CPU")]

        return max(self._running, self._launchable, key=size)

    @property
    def slots(self) -> int:
        """How many trials can run at once now."""
        return self._slots_on(self._running)

    @property
    def most_slots(self) -> int:
        """And once the autoscaler has added all that it may."""
        return self._slots_on(self._reachable)

    def _slots_on(self, these: Machines) -> int:
        room = self.share.room_on(these)
        return max(min(room, self.asked.concurrency or room), 1)

    def await_machines(self) -> float:
        """Until there is one to train on. Returns the seconds that have gone on waiting since the last call."""
        if not self.share.room_on(self._running):
            self._wait(self.on_gpus)
        if self.on_gpus and not self.asked.gpus_per_trial:
            _ = self._card_bytes
        waited, self._waited_seconds = self._waited_seconds, 0
        return waited

    def _wait(self, with_gpu: bool) -> None:
        say(f"Waiting for a {'GPU ' * with_gpu}worker to join the cluster. `ray status` shows how that goes.")
        start = time.monotonic()
        machines.await_one(with_gpu)
        self._waited_seconds += time.monotonic() - start
        self._polled = -math.inf, []

    @cached_property
    def _card_bytes(self) -> int | None:
        found, waited = machines.card_bytes()
        self._waited_seconds += waited
        return found

    def _gpus_for(self, work: Work, splits: Splits, fitting: Machines) -> float:
        if self.asked.gpus_per_trial:
            return self.asked.gpus_per_trial
        memory = GUESSED_GPU_SHARE
        if self._card_bytes:
            with suppress(UserError):  # a user's backbone may refuse its largest settings together, and take others
                needed = max(training_bytes(config, splits) for config in set(work.largest_configs()))
                memory = memory_share(needed, self._card_bytes)
        # On a cluster, a larger share than a trial needs would be taken from others, or launch more machines.
        at_once = min(self.asked.concurrency or math.inf, work.jobs_left()) if self.is_private else math.inf
        return default_gpu_share(fitting, self.asked, memory, at_once)

    def run(self, work: Work, features: Features, with_test: bool) -> None:
        self.await_machines()
        fitting = usable(self._reachable, self.asked)[0]
        gpus = max(self._gpus_for(work, features.splits, fitting), self._least_gpus) if self.on_gpus else 0
        self.share = share_out(fitting, self.asked, gpus)
        if self.share != self._announced:
            growth = f" (up to {self.most_slots} as workers join)" * (self.most_slots > self.slots)
            say(f"Trials run {self.slots} at a time{growth}, each with {self.share}")
            self._announced = self.share
        if self._sent[0] is not features:  # all stages share them, so Ray copies them to each machine once
            self._sent = features, [ray.put(features.splits.without_test()), ray.put(features.splits.test)]
        run_on_ray(work, self._sent[1][: 1 + with_test], self)

    def enlarge(self, too_small: Share) -> None:
        """For all trials from now on: the estimate was wrong, and the next large config would run out too."""
        self._least_gpus = max(min(2 * too_small.gpus, 1), self.share.gpus)
        self.share = replace(self.share, gpus=self._least_gpus)
