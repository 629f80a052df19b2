"""What MLflow is told about a study. A unit is logged when it has ended, with its true times and status."""

import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType

from hcan.files import atomic, cache_folder, digest
from hcan.folders import MODEL_FILE
from tuning.artifacts import stage_files
from tuning.findings import Findings
from tuning.record import Ablation, Record, Stage
from tuning.registry import register
from tuning.reporting.formats import to_markdown
from tuning.reporting.tables import ablation_table, study_titles
from tuning.stage_metrics import ablation_metrics, run_metrics
from tuning.study import Study

MAX_TAG_LENGTH = 5000
STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


class Mirror:
    """Runs carry the study's id and their own in tags, so that catching up never logs anything twice."""

    def __init__(self, study: Study, uri: str) -> None:
        self.study = study
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "mlflow.lock"):  # two commands cannot both create one store or experiment
            if uri.startswith("sqlite:///") and "?" not in uri:
                ensure_sqlite_store(Path(uri.removeprefix("sqlite:///")))
            self.client = MlflowClient(uri)
            self.experiment = self._experiment(study.header.dataset)
        self.run_ids: dict[str, str] = {}
        self.versions: dict[str, str | None] = {}  # of what is logged whole
        self.file_versions: dict[str, str | None] = {}
        self.deleted: set[str] = set()
        token, ours = None, f"tags.`hcan.study_id` = '{study.header.id}'"
        while token != "":
            page = self.client.search_runs([self.experiment], ours, ViewType.ALL, page_token=token)
            for run in page:
                self._remember(run)
            token = page.token or ""
        self.records_done = 0

    def _experiment(self, dataset: str) -> str:
        for attempt in count(1):  # a deleted experiment keeps its name
            name = dataset if attempt == 1 else f"{dataset} ({attempt})"
            found = self.client.get_experiment_by_name(name)
            if found is None:
                return self.client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
            if found.lifecycle_stage == "active":
                return str(found.experiment_id)
        raise AssertionError

    def _remember(self, run: Run) -> None:
        key = run.data.tags["hcan.id"]
        self.run_ids[key], self.versions[key] = run.info.run_id, run.data.tags.get("hcan.version")
        self.file_versions[key] = run.data.tags.get("hcan.files")
        if run.info.lifecycle_stage != "active":
            self.deleted.add(key)

    def catch_up(self) -> None:
        # The driver goes on writing meanwhile. In this order, no stage is closed before its last record is in hand.
        state = self.study.state
        records = list(self.study.records)
        for record in records[self.records_done :]:
            if record.result.status != "finished" or self.study.state.stages[record.stage].kind != "ablation":
                self._log_unit(record.id, record, record.stage, record.name, {})
        self.records_done = len(records)
        for key, stage in state.stages.items():
            final_runs = self.study.final_runs(stage.config) if stage.config else []  # ablations may have added some
            own = [record for record in records if record.stage == key]
            version = digest([stage.model_dump(), len(final_runs), len(own) if stage.ended else 0])
            if key in state.ablations and (stage.status == "running" or self.versions.get(key) != version):
                self._log_variants(key, state.ablations[key])
            if key not in self.deleted and self.versions.get(key) != version:
                self._log_stage(key, stage, final_runs or own, version)

    def send_files(self) -> None:
        """Call this once the driver has stopped writing, and after `catch_up`, so that a refusal blocks nothing."""
        for key in self.run_ids.keys() & self.study.state.stages.keys() - self.deleted:
            self._log_files(key)

    def _run_id(self, key: str, name: str, started: float, tags: dict[str, str]) -> str:
        if key not in self.run_ids:
            study = self.study.folder.resolve().name
            tags = tags | {"hcan.study_id": self.study.header.id, "hcan.id": key, "study": study}
            self._remember(self.client.create_run(self.experiment, _milliseconds(started), tags, f"{study}: {name}"))
        return self.run_ids[key]

    def _parent_id(self, key: str) -> str:
        stage = self.study.state.stages[key]
        return self._run_id(key, stage.title or key[:16], stage.started, {"stage": stage.kind, "level": "stage"})

    def _log_variants(self, key: str, ablation: Ablation) -> None:
        """An ablation shows every variant and seed, also those that an earlier stage trained."""
        for variant in ablation.variants:
            for record in self.study.runs_on(variant.config, ablation.seed_list(ablation.seeds)):
                tags = {"variant": variant.name, "ablation": key[-6:], "reused": str(record.stage != key).lower()}
                name = f"{variant.name}, seed {record.result.unit.seed}"
                self._log_unit(digest([key, variant.name, record.id]), record, key, name, tags)

    def _log_unit(self, key: str, record: Record, stage: str, name: str, tags: dict[str, str]) -> None:
        if self.versions.get(key) is not None or key in self.deleted:
            return
        result, unit = record.result, record.result.unit
        tags = tags | {
            "mlflow.parentRunId": self._parent_id(stage),
            "stage": self.study.state.stages[stage].kind,
            "record": record.id,
            "level": "run",
            "outcome": result.status,
            "config_key": unit.config.key,
            **({"reason": result.reason[:1000]} if result.reason else {}),
            **({} if record.trial is None else {"trial": str(record.trial)}),
            **result.environment,
            **record.libraries,
        }
        name += " (stopped early)" * (result.status == "pruned")  # the UI marks KILLED like FAILED
        run_id = self._run_id(key, name, result.started, tags)
        metrics, moment = [], result.started
        for step, epoch in enumerate(result.epochs, 1):
            moment += epoch.seconds
            values = {f"epoch/loss_{term}": value for term, value in epoch.losses.items()}
            metrics += _metrics(values | {"epoch/dev_f1": epoch.dev_f1}, moment, step)
        if result.status != "failed":  # the table shows a metric's last value, so the best has a name of its own
            summary = {"dev_f1": result.dev_f1, "test_f1": result.test_f1, "best_epoch": result.best_epoch}
            metrics += _metrics(summary | {"seconds": result.seconds}, result.ended)
        params: dict[str, Any] = {"seed": unit.seed, "data_hash": unit.data_hash}
        if "variant" in tags:  # the UI groups by params, and filters by tags
            params["variant"] = tags["variant"]
        self._log(run_id, metrics, unit.config.flat() | params)
        self._close(key, result.status, result.ended, "whole")

    def _log_stage(self, key: str, stage: Stage, children: list[Record], version: str) -> None:
        run_id = self._parent_id(key)
        params = {"data_hash": self.study.header.data_hash, "train.metric": self.study.header.metric}
        if stage.config:
            params |= stage.config.flat()
        summary: dict[str, float | None] = {}
        if stage.kind == "ablation" and stage.status == "finished" and (findings := Findings(self.study, key)).is_whole:
            table = to_markdown(ablation_table([findings], study_titles([self.study])), sources=False)
            self.client.set_tag(run_id, "mlflow.note.content", table[:MAX_TAG_LENGTH])
            summary = ablation_metrics(findings)
        elif stage.kind != "ablation" and stage.ended:
            summary = run_metrics(children, stage.kind.removeprefix("retune-"))
        self._log(run_id, _metrics(summary, stage.ended or 0, len(children)), params)
        self._close(key, stage.status, stage.ended, version)

    def _log_files(self, key: str) -> None:
        files, run_id = stage_files(self.study, key), self.run_ids[key]
        version = digest(list(map(_fingerprint, files)))
        if files and self.file_versions[key] != version:
            for path in files:
                if path.is_dir():
                    self.client.log_artifacts(run_id, str(path), path.name)
                    register(self.client, self.experiment, run_id, self.study.header.dataset, path)
                else:
                    self.client.log_artifact(run_id, str(path))
            self.client.set_tag(run_id, "hcan.files", version)
            self.file_versions[key] = version

    def _log(self, run_id: str, metrics: list[Metric], params: dict[str, Any]) -> None:
        self.client.log_batch(run_id, metrics, [Param(key, str(value)) for key, value in params.items()])

    def _close(self, key: str, status: str, ended: float | None, version: str) -> None:
        if ended is None:
            self.client.update_run(self.run_ids[key], STATUS[status])
        else:
            self.client.set_terminated(self.run_ids[key], STATUS[status], _milliseconds(ended))
        self.client.set_tag(self.run_ids[key], "hcan.version", version)
        self.versions[key] = version


def ensure_sqlite_store(path: Path) -> None:
    """MLflow takes many seconds to create a store, and an interrupt leaves it broken. So copy a blank one."""
    if path.exists():
        return
    blank = cache_folder() / f"mlflow-{mlflow.__version__}.db"
    if not blank.exists():
        with atomic(blank) as draft:
            MlflowClient(f"sqlite:///{draft}")
            with closing(sqlite3.connect(draft)) as store, store:
                store.execute("PRAGMA secure_delete = ON")
                store.execute("DELETE FROM experiments")  # the default one names this folder; MLflow makes it anew
    with atomic(path) as draft:
        shutil.copyfile(blank, draft)


def _fingerprint(path: Path) -> str:
    return digest((path / MODEL_FILE if path.is_dir() else path).read_bytes().hex())


def _metrics(values: dict[str, Any], moment: float, step: int = 0) -> list[Metric]:
    return [Metric(name, value, _milliseconds(moment), step) for name, value in values.items() if value is not None]


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
