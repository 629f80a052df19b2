"""The final stage: the only one that is handed the test split."""

from contextlib import ExitStack
from dataclasses import dataclass

from hcan.config import Config
from hcan.errors import UserError
from tuning.record import Record, retrain_stage
from tuning.session import Session, seeds_for
from tuning.work import Job

# One recipe whatever the winner: settings tuned for HCAN could leave a linear model undertrained.
NO_CONTEXT = {"model.ece": False, "model.eae": False, "model.width": 64, "train.lr": 1e-3}


@dataclass(frozen=True)
class Final:
    config: Config
    runs: list[Record]  # one for each seed
    no_context: list[Record]


def retrain(session: Session, config: Config, root_seed: int, count: int) -> Final:
    config = session.unit(config, 0).config
    baseline = Config(encoder=config.encoder).updated(NO_CONTEXT | {"train.metric": config.train.metric}, "baseline")
    stages = ("retrain", retrain_stage(config), config), ("no-context", "no-context", baseline)
    jobs, study = [], session.study
    with ExitStack() as open_stages:
        for kind, key, trained in stages:
            units = [session.unit(trained, seed, final=True) for seed in seeds_for("final", root_seed, count)]
            jobs += [Job(unit, key, f"{kind}, seed {unit.seed}") for unit in units]
            cut_short = key in study.state.stages and study.state.stages[key].status != "finished"
            if cut_short or not all(map(study.finished, units)):
                open_stages.enter_context(session.stage(key, kind))
        records = list(filter(None, session.run_jobs("retrain", jobs)))
        for record in records:
            if record.result.status == "failed":  # a mean over the surviving seeds would flatter the config
                raise UserError(f"The run `{record.name}` failed. {record.result.reason}")
    return Final(config, records[:count], records[count:])
