"""The confirm stage: the best trials run on fresh seeds, so that one lucky seed does not win."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import mean
from typing import NamedTuple

from hcan.errors import UserError
from tuning.clock import Clock
from tuning.record import Candidate, Record
from tuning.searches import SearchLog
from tuning.seeds import seeds_for
from tuning.session import STAGE_START_SECONDS, Session
from tuning.work import Job

CANDIDATES = CONFIRM_SEEDS = 3
TIMING_SLACK = 1.1  # a run that is cut short confirms nothing


class Contest(NamedTuple):
    candidates: int
    seeds: int
    seconds: float


def affordable_contest(run_seconds: Sequence[float], slots: int, seconds: float) -> Contest | None:
    """The most thorough that fits, given how long each leader takes to train, the best first."""
    for candidates, seeds in (CANDIDATES, CONFIRM_SEEDS), (CANDIDATES, 2), (2, 2), (2, 1):
        ends = [0.0] * min(slots, candidates * seeds)
        for run in [*run_seconds[:candidates]] * seeds:
            heapq.heapreplace(ends, ends[0] + run)
        if (needed := STAGE_START_SECONDS + TIMING_SLACK * max(ends)) <= seconds:
            return Contest(candidates, seeds, needed)
    return None


def commonest_failure(records: Iterable[Record]) -> str:
    return str(Counter(record.result.reason for record in records).most_common(1)[0][0])


def confirm(session: Session, log: SearchLog, leaders: list[Record], root_seed: int, clock: Clock) -> list[Candidate]:
    """Rank the leaders by their mean over the same seeds. An earlier winner stands again, and wins ties."""
    study, stage = session.study, log.stage("confirm")[0]
    if clock.limit_seconds:
        run_seconds = [record.result.seconds for record in leaders]
        contest = affordable_contest(run_seconds, session.cluster.pool.slots, clock.seconds_left)
        leaders = leaders[: contest.candidates if contest else 2]
    holder = log.state.selections[-1].candidates[0] if log.state.selections else None
    field = [record for record in log.trials if holder and record.trial == holder.trial]
    field += [record for record in leaders if record not in field]
    seeds = seeds_for("confirm", root_seed, CONFIRM_SEEDS if len(field) > 1 else 0)
    jobs = [
        Job(study.unit(record.result.unit.config, seed), stage, f"{record.name}, seed {seed}", record.trial)
        for seed in seeds
        for record in field
    ]
    records = session.run_jobs("confirm", jobs, clock)

    failed = [record for record in records if record and record.result.status == "failed"]
    scores: dict[int, dict[int, float]] = {
        record.trial or 0: {} for record in field if all(record.trial != other.trial for other in failed)
    }
    if not scores:
        raise UserError(f"Each of the best configs failed on a fresh seed. {commonest_failure(failed)}")
    for record in filter(None, records):
        if record.trial in scores and record.result.status == "finished":
            scores[record.trial][record.result.unit.seed] = record.result.dev_f1
    return _rank(scores, needed=max(len(holder.dev_f1) if holder else 0, 1))


def _rank(scores: dict[int, dict[int, float]], needed: int) -> list[Candidate]:
    """`scores` is by trial, then seed. Where time ran out, a trial with under `needed` seeds has proved nothing."""
    contenders = [trial for trial in scores if len(scores[trial]) >= needed]
    if len(contenders) < 2:
        contenders = list(scores)[:1]
    shared = [seed for seed in scores[contenders[0]] if all(seed in scores[trial] for trial in contenders)]
    candidates = [Candidate(trial=trial, dev_f1=[scores[trial][seed] for seed in shared]) for trial in contenders]
    return sorted(candidates, key=lambda candidate: -mean(candidate.dev_f1 or [0]))
