"""Search and confirm: from a space to a winner, on validation scores alone."""

import heapq
import math
from collections.abc import Iterable
from itertools import count

from hcan.config import Config
from hcan.console import Advance, progress, say
from hcan.errors import UserError
from hcan.unit import Outputs, Result
from tuning.clock import Clock
from tuning.confirm import CANDIDATES, affordable_contest, commonest_failure, confirm
from tuning.pruning import Halving
from tuning.record import OUT_OF_TIME, Budget, Record, SearchPlan, Selection
from tuning.searches import SearchLog
from tuning.seeds import seeds_for
from tuning.session import Session, describe
from tuning.work import Job

CONFIRM_TIME_SHARE = 0.25  # of --time, at most


def choose_winner(
    session: Session, log: SearchLog, plan: SearchPlan, budget: Budget, spent_seconds: float
) -> Selection:
    """Spend what is left of `budget`. `spent_seconds` is what this command has already used of it."""
    log.adopt_plan(plan)
    last = log.state.selections[-1] if log.state.selections else None
    if last and last.trials == len(log.trials) and budget.within(last.budget):
        return last
    log.update(budget=budget)
    clock = Clock.showing(log.clock_seconds + spent_seconds, budget.seconds)
    if budget.seconds:
        clock = clock.set_back(session.cluster.pool.await_machines())

    with session.stage(*log.stage("search")):
        with progress("search", budget.trials, "trial", len(log.trials)) as advance:
            search = Search(session, log, plan, budget, clock, advance)
            if search.jobs_left():
                session.run(search, with_test=False)
        if not search.leaders:
            raise UserError(f"Every trial failed. {commonest_failure(log.trials)}")
    with session.stage(*log.stage("confirm")):
        candidates = confirm(session, log, search.leaders, plan.seed, clock)
        winner = next(record for record in log.trials if record.trial == candidates[0].trial)
        selection = Selection(
            budget=budget,
            trials=len(log.trials),
            clock_seconds=clock.seconds,
            candidates=candidates,
            config=winner.result.unit.config,
        )
        log.update(selections=[*log.state.selections, selection])
    return selection


def best_trials(trials: Iterable[Record], how_many: int) -> list[Record]:
    """A failed trial is never among them, whatever it scored before it failed."""
    sound = (record for record in trials if record.result.status != "failed")
    return heapq.nsmallest(how_many, sound, key=lambda record: (-record.result.dev_f1, record.trial))


class Search:
    """The `Work` of the search stage."""

    def __init__(
        self, session: Session, log: SearchLog, plan: SearchPlan, budget: Budget, clock: Clock, advance: Advance
    ) -> None:
        from tuning.sampling import Proposer  # a finished study does not wait for Optuna

        self.session, self.plan, self.budget, self.clock, self.advance = session, plan, budget, clock, advance
        self.proposer, self.halving = Proposer(plan), Halving(plan.space.largest("train.epochs"))
        self.leaders: list[Record] = []
        self.space_ran_out = False
        self.epoch_seconds = 0.0  # of the latest, as a guess at the next trial's first
        self.log, trials = log, log.trials
        self.stage, self.kind, _ = log.stage("search")
        for record in trials:
            self._learn(record)
        self.taken = {record.result.unit.config.key for record in trials}
        self.cut_short = [record for record in trials if record.result.reason == OUT_OF_TIME]
        numbers = {record.trial for record in trials}
        self.numbers = (number for number in count() if number not in numbers)  # an interrupt leaves gaps

    def _learn(self, record: Record) -> None:
        if record.result.reason != OUT_OF_TIME:  # which says nothing against its config
            self.proposer.observe(record.result)
        self.halving.observe(record.trial or 0, record.result.curve)
        others = [leader for leader in self.leaders if leader.trial != record.trial]
        self.leaders = best_trials([*others, record], CANDIDATES)

    def _seconds_left(self) -> float:
        """Until the confirm stage has to start."""
        if self.budget.seconds is None:
            return math.inf
        run_seconds, slots = [record.result.seconds for record in self.leaders], self.session.cluster.pool.slots
        contest = affordable_contest(run_seconds, slots, CONFIRM_TIME_SHARE * self.budget.seconds)
        return self.clock.seconds_left - (contest.seconds if contest else 0)

    def largest_configs(self) -> list[Config]:
        return [self.plan.space.largest_config()]

    def jobs_left(self) -> float:
        unproposed = 0 if self.space_ran_out else max((self.budget.trials or math.inf) - len(self.taken), 0)
        due = len(self.cut_short) + unproposed
        return due if due and (not self.taken or self._seconds_left() > self.epoch_seconds) else 0

    def next_job(self) -> Job | None:
        if self.cut_short:
            record = self.cut_short.pop(0)
            return Job(record.result.unit, self.stage, record.name, record.trial)
        number = next(self.numbers)
        config = self.proposer.propose(number, self.taken)
        if config is None:
            say(f"The space has no more than these {len(self.taken)} configs.")
            self.space_ran_out = True
            return None
        self.taken.add(config.key)
        (seed,) = seeds_for(self.kind, self.plan.seed, 1)  # the same for all, so that trials differ in config alone
        return Job(self.session.study.unit(config, seed), self.stage, self.log.trial_name(number), number)

    def reason_to_stop(self, job: Job, result: Result) -> str | None:
        self.advance(0)
        self.epoch_seconds = result.epochs[-1].seconds
        if self.halving.is_weak(job.trial or 0, result.curve):
            return "weak"
        return OUT_OF_TIME if self._seconds_left() < self.epoch_seconds else None

    def end(self, job: Job, result: Result, outputs: Outputs | None) -> None:
        record = self.session.record(job, result, outputs, self.clock)
        self._learn(record)
        best = f"best so far {self.leaders[0].result.dev_f1:.2f}, {self.leaders[0].name}" if self.leaders else ""
        say(f"{describe(record):<62} {best}")
        self.advance(1)
