"""The final stage: the only one that is handed the test split."""

from dataclasses import dataclass

from hcan.config import Config
from hcan.errors import UserError
from tuning.record import Record
from tuning.session import Session, seeds_for
from tuning.work import Job

# One recipe whatever the winner: settings tuned for HCAN could leave a linear model undertrained.
NO_CONTEXT = {"model.ece": False, "model.eae": False, "model.width": 64, "train.lr": 1e-3}


@dataclass(frozen=True)
class Final:
    config: Config
    runs: list[Record]  # one for each seed
    no_context: list[Record]


def retrain_key(config: Config) -> str:
    return f"retrain-{config.key}"


def retrain(session: Session, config: Config, root_seed: int, count: int) -> Final:
    seeds = seeds_for("final", root_seed, count)
    baseline = Config(encoder=config.encoder).updated(NO_CONTEXT | {"train.metric": config.train.metric}, "baseline")
    runs = _run_seeds(session, retrain_key(config), "retrain", config, seeds)
    return Final(config, runs, _run_seeds(session, "no-context", "no-context", baseline, seeds))


def _run_seeds(session: Session, key: str, kind: str, config: Config, seeds: list[int]) -> list[Record]:
    jobs = [Job(session.unit(config, seed, final=True), f"{kind}, seed {seed}") for seed in seeds]
    records = [session.study.finished(job.unit) for job in jobs]
    stage = session.study.state.stages.get(key)
    if not all(records) or (stage and stage.status != "finished"):
        with session.stage(key, kind):
            records = session.run_jobs(key, jobs)
            for record in filter(None, records):
                if record.result.status == "failed":  # a mean over the surviving seeds would flatter the config
                    raise UserError(f"The run `{record.name}` failed. {record.result.reason}")
    return list(filter(None, records))
