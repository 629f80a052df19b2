"""The final stage: the only one that is handed the test split."""

from contextlib import ExitStack
from dataclasses import dataclass

from hcan.config import Config
from hcan.errors import UserError
from tuning.record import Record, no_context_config, retrain_stage
from tuning.seeds import seeds_for
from tuning.session import Session
from tuning.work import Job


@dataclass(frozen=True)
class Final:
    config: Config
    runs: list[Record]  # one for each seed
    no_context: list[Record]


def retrain(session: Session, config: Config, root_seed: int, count: int) -> Final:
    config = session.study.with_encoder(config)
    stages = ("retrain", retrain_stage(config), config), ("no-context", "no-context", no_context_config(config))
    jobs, study = [], session.study
    with ExitStack() as open_stages:
        for kind, key, trained in stages:
            units = [session.study.unit(trained, seed, final=True) for seed in seeds_for("final", root_seed, count)]
            jobs += [Job(unit, key, f"{kind}, seed {unit.seed}") for unit in units]
            is_open = key not in study.state.stages or study.state.stages[key].status != "finished"
            if is_open or not all(study.finished(unit, with_weights=True) for unit in units):
                open_stages.enter_context(session.stage(key, kind, config=trained))
        records = require_finished(session.run_jobs("retrain", jobs, with_weights=True))
    study.update(headline=config)
    return Final(config, records[:count], records[count:])


def require_finished(records: list[Record | None]) -> list[Record]:
    for record in filter(None, records):
        if record.result.status == "failed":  # a mean over the surviving seeds would flatter the config
            raise UserError(f"The run `{record.name}` failed. {record.result.reason}")
    return list(filter(None, records))
