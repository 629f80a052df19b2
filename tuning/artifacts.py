"""The files that users take away. All of them follow from the study's record."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hcan.config import Config
from hcan.errors import UserError
from hcan.files import atomic, share_folder, write_text
from hcan.folders import BEST_FILE, MODEL_FILE
from hcan.saved import describe_model, write_model
from tuning.record import STUDY_FORMAT, Record, retrain_stage
from tuning.study import Study

TRIALS_FILE = "trials.parquet"
REPORT_FILE = "report.html"


def final_folder(study: Study, config: Config) -> Path:
    """Each retrained config keeps a folder, so a new winner erases nothing."""
    return study.folder / "finals" / config.key


def ablation_folder(study: Study, key: str) -> Path:
    return study.folder / "ablations" / key.removeprefix("ablation-")


def config_text(study: Study, config: Config) -> str:
    runs = study.final_runs(config)
    if not runs:
        return config.to_yaml()
    seed, environment = runs[0].result.unit.seed, runs[0].result.environment
    options = f"--seed {seed} --threads {environment['threads']} --device {environment['device']}"
    return f"# hcan.train repeats the first final run with this config and {options}\n{config.to_yaml()}"


def _exported_run(study: Study, config: Config) -> Record:
    """The final seed that did best on validation."""
    return max(study.final_runs(config, with_weights=True), key=lambda record: record.result.dev_f1)


def _is_current(model: Path, study: Study, config: Config) -> bool:
    found = describe_model(model)
    return found.get("seed") == _exported_run(study, config).result.unit.seed and "live_test_f1" in found


def export_model(study: Study, config: Config, folder: Path, ensemble: bool = False) -> None:
    runs = study.final_runs(config, with_weights=True) if ensemble else [_exported_run(study, config)]
    if ensemble and len(runs) < 2:
        raise UserError("An ensemble needs several final seeds. Add some with python -m tuning.retrain --seeds 5.")
    if not ensemble and _is_current(written := final_folder(study, config) / "model", study, config):
        with atomic(folder) as draft:  # which needs no scoring, and so no import of a user's backbone
            share_folder(written, draft)
        return
    name = study.header.dataset + " (synthetic)" * (study.header.kind == "demo")
    write_model(folder, name, [(run.result, study.weights(run)) for run in runs], study.features)


def _discard(model: Path) -> None:
    """The record can make it again. Its description goes first, so that no remnant passes for a model."""
    (model / MODEL_FILE).unlink(missing_ok=True)
    shutil.rmtree(model, ignore_errors=True)


def write_final(study: Study, config: Config) -> Path:
    """Write a retrained config's files, and return where users find them."""
    folder = final_folder(study, config)
    write_text(folder / "config.yaml", config_text(study, config))
    if not _is_current(folder / "model", study, config):
        _discard(folder / "model")
        export_model(study, config, folder / "model")
    if config != study.winner:
        return folder
    write_winner(study)
    return study.folder


def write_winner(study: Study) -> None:
    """The top of a study shows its latest winner, and never an earlier winner's model beside it."""
    assert study.winner
    shown, model = study.folder / "model", final_folder(study, study.winner) / "model"
    if describe_model(shown) != describe_model(model):
        _discard(shown)
        if model.exists():
            with atomic(shown) as draft:
                share_folder(model, draft)
    _write_trials(study)
    write_text(study.folder / BEST_FILE, config_text(study, study.winner))


def stage_files(study: Study, stage: str) -> list[Path]:
    """What belongs with a stage's run in MLflow."""
    if stage in study.state.ablations:
        tables = sorted(ablation_folder(study, stage).glob("table.*"))
        return [*tables, *study.folder.glob(REPORT_FILE)] if tables else []
    if (config := study.state.stages[stage].config) is None or stage != retrain_stage(config):
        return []
    paths = [final_folder(study, config) / "config.yaml", final_folder(study, config) / "model"]
    if config == study.winner:
        paths += [study.folder / BEST_FILE, study.folder / TRIALS_FILE, study.folder / REPORT_FILE]
    return [path for path in paths if path.exists()]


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
                "curve": result.curve,
                "seconds": result.seconds,
                "clock_seconds": record.clock_seconds,
                "seed": result.unit.seed,
                "record": record.id,
                **result.unit.config.flat(),
            }
        )
    with atomic(study.folder / TRIALS_FILE) as draft:
        pq.write_table(pa.Table.from_pylist(rows, metadata={"hcan": json.dumps({"format": STUDY_FORMAT})}), draft)
