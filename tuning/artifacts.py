"""The files that users take away. All of them follow from the study's record."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hcan.config import Config
from hcan.files import atomic, share_folder, write_text
from hcan.folders import BEST_FILE
from hcan.saved import write_model
from tuning.record import STUDY_FORMAT, Record
from tuning.study import Study

TRIALS_FILE = "trials.parquet"


def final_runs(study: Study, config: Config) -> list[Record]:
    results = ((record, record.result) for record in study.records)
    runs = [record for record, it in results if it.unit.final and it.status == "finished" and it.unit.config == config]
    return sorted(runs, key=lambda record: record.result.unit.seed)


def final_folder(study: Study, config: Config) -> Path:
    """Each retrained config keeps a folder, so a new winner erases nothing."""
    return study.folder / "finals" / config.key


def export_model(study: Study, config: Config, folder: Path) -> None:
    """Write the final seed that did best on validation."""
    best = max(final_runs(study, config), key=lambda record: record.result.dev_f1)
    write_model(folder, best.result, study.weights(best), study.features)


def config_text(study: Study, config: Config) -> str:
    runs = final_runs(study, config)
    if not runs:
        return config.to_yaml()
    first = runs[0].result
    repeat = f"--seed {first.unit.seed} --threads {first.environment['threads']} --device {first.environment['device']}"
    return f"# To repeat the first final run: python -m hcan.train --dataset DATA --config FILE {repeat}\n{config.to_yaml()}"


def write_artifacts(study: Study, config: Config) -> Path:
    """Write a retrained config's files, and return where users find them."""
    folder, model = final_folder(study, config), final_folder(study, config) / "model"
    write_text(folder / "config.yaml", config_text(study, config))
    best = max(final_runs(study, config), key=lambda record: record.result.dev_f1)
    if (
        not (model / "model.json").exists()
        or json.loads((model / "model.json").read_bytes())["seed"] != best.result.unit.seed
    ):
        export_model(study, config, model)
    if not (study.state.selections and study.state.selections[-1].config == config):
        return folder

    _write_trials(study)
    current = study.folder / "model" / "model.json"
    if not current.exists() or current.read_bytes() != (model / "model.json").read_bytes():
        with atomic(study.folder / "model") as draft:
            share_folder(model, draft)
    write_text(study.folder / BEST_FILE, config_text(study, config))
    return study.folder


def _write_trials(study: Study) -> None:
    rows = []
    for record in sorted(study.trials, key=lambda record: record.trial or 0):
        result, sound = record.result, record.result.status != "failed"
        rows.append(
            {
                "trial": record.trial,
                "status": result.status,
                "reason": result.reason,
                "dev_f1": result.dev_f1 if sound else None,
                "best_epoch": result.best_epoch if sound else None,
                "curve": [epoch.dev_f1 for epoch in result.epochs],
                "seconds": result.seconds,
                "clock_seconds": record.clock_seconds,
                "seed": result.unit.seed,
                "record": record.id,
                **result.unit.config.flat(),
            }
        )
    with atomic(study.folder / TRIALS_FILE) as draft:
        pq.write_table(pa.Table.from_pylist(rows, metadata={"hcan": json.dumps({"format": STUDY_FORMAT})}), draft)
