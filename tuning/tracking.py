"""MLflow as a mirror of the study's record.

A thread brings the store up to date whenever the study changes, so a slow store never holds up training, and whatever
the store lacks is added by the next command. A unit is logged when it has ended, with its true times and status.
"""

import logging
import os
import re
import threading
from itertools import count
from pathlib import Path
from statistics import mean, stdev
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

from hcan.console import say
from hcan.files import cache_folder, digest
from tuning.artifacts import stage_files
from tuning.record import Record, Stage
from tuning.study import Study

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run

STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}
RETRY_SECONDS = 5
MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries stall one call for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"


def without_credentials(text: str) -> str:
    return re.sub(r"(://)\S*@|(\?)\S+=\S*", lambda found: found[1] or "", text)


class Tracker:
    def __init__(self, study: Study) -> None:
        for name, value in MLFLOW_DEFAULTS.items():
            os.environ.setdefault(name, value)
        import mlflow  # noqa: F401  # here, because two threads that import at once can deadlock

        logging.getLogger("alembic").setLevel(logging.ERROR)
        self.study = study
        self._changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._mirror: Mirror | None = None
        self._error: Exception | None = None

    def notify(self) -> None:
        self._changed.set()

    def __enter__(self) -> Self:
        self._thread.start()
        self.notify()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self._closing.set()
        self.notify()
        self._thread.join(10 if kind is KeyboardInterrupt else None)
        if self._error:
            say("MLflow is behind. The study's folder has everything, and the same command sends the rest.")

    def _follow(self) -> None:
        closing = False
        while not closing:
            self._changed.wait()
            self._changed.clear()
            closing = self._closing.is_set()
            try:
                self._mirror = self._mirror or Mirror(self.study)
                self._mirror.catch_up()
                self._error = None
            except Exception as error:
                if not self._error:
                    cause = (str(error).splitlines() or [type(error).__name__])[0]
                    address, cause = map(without_credentials, (tracking_uri(), cause))
                    say(f"Could not write to MLflow at {address}, so work goes on without it: {cause}")
                self._mirror, self._error = None, error  # a call may have half succeeded, so look again
                self._closing.wait(RETRY_SECONDS)
                self.notify()


class Mirror:
    """Runs carry the study's id and their own in tags, so that catching up never logs anything twice."""

    def __init__(self, study: Study) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import ViewType

        self.study = study
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "mlflow.lock"):  # two commands cannot both create one SQLite store
            self.client = MlflowClient(tracking_uri())
            self.experiment = self._experiment(study.header.dataset)
        self.run_ids: dict[str, str] = {}
        self.versions: dict[str, str | None] = {}  # of what is logged whole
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

    def _remember(self, run: "Run") -> None:
        key = run.data.tags["hcan.id"]
        self.run_ids[key], self.versions[key] = run.info.run_id, run.data.tags.get("hcan.version")
        if run.info.lifecycle_stage != "active":
            self.deleted.add(key)

    def catch_up(self) -> None:
        # The driver goes on writing meanwhile. In this order, no stage is closed before its last record is in hand.
        stages = self.study.state.stages
        records = list(self.study.records)
        for record in records[self.records_done :]:
            if self.versions.get(record.id) is None and record.id not in self.deleted:
                self._log_unit(record)
        self.records_done = len(records)
        for key, stage in stages.items():
            if key not in self.deleted:
                self._log_stage(key, stage, records)

    def _run_id(self, key: str, name: str, started: float, tags: dict[str, str]) -> str:
        if key not in self.run_ids:
            study = self.study.folder.resolve().name
            tags = tags | {"hcan.study_id": self.study.header.id, "hcan.id": key, "study": study}
            self._remember(self.client.create_run(self.experiment, _milliseconds(started), tags, f"{study}: {name}"))
        return self.run_ids[key]

    def _parent_id(self, key: str) -> str:
        stage = self.study.state.stages[key]
        return self._run_id(key, key[:16], stage.started, {"stage": stage.kind, "level": "stage"})

    def _log_unit(self, record: Record) -> None:
        result, unit = record.result, record.result.unit
        tags = {
            "mlflow.parentRunId": self._parent_id(record.stage),
            "stage": self.study.state.stages[record.stage].kind,
            "level": "run",
            "outcome": result.status,
            "config_key": unit.config.key,
            **({"reason": result.reason[:1000]} if result.reason else {}),
            **({} if record.trial is None else {"trial": str(record.trial)}),
            **result.environment,
            **record.libraries,
        }
        run_id = self._run_id(record.id, record.name, result.started, tags)
        metrics, moment = [], result.started
        for step, epoch in enumerate(result.epochs, 1):
            moment += epoch.seconds
            values = {f"epoch/loss_{name}": value for name, value in epoch.losses.items()}
            metrics += _metrics(values | {"epoch/dev_f1": epoch.dev_f1}, moment, step)
        if result.status != "failed":  # the table shows a metric's last value, so the best has a name of its own
            summary = {"dev_f1": result.dev_f1, "test_f1": result.test_f1, "best_epoch": result.best_epoch}
            metrics += _metrics(summary | {"seconds": result.seconds}, result.ended)
        self._log(run_id, metrics, unit.config.flat() | {"seed": unit.seed, "data_hash": unit.data_hash})
        self._close(record.id, result.status, result.ended, "whole")

    def _log_stage(self, key: str, stage: Stage, records: list[Record]) -> None:
        files = stage_files(self.study, key) if stage.status == "finished" else []
        version = digest([stage.model_dump(), *map(_fingerprint, files)])
        if self.versions.get(key) == version:
            return
        run_id = self._parent_id(key)
        children = [record for record in records if record.stage == key]
        params = {"data_hash": self.study.header.data_hash, "train.metric": self.study.header.metric}
        if children and stage.kind not in ("search", "confirm"):
            params |= children[0].result.unit.config.flat()
        summary = _summary(children, stage.kind) if stage.ended else {}
        self._log(run_id, _metrics(summary, stage.ended or 0, len(children)), params)
        for path in files:
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), path.name)
            else:
                self.client.log_artifact(run_id, str(path))
        self._close(key, stage.status, stage.ended, version)

    def _log(self, run_id: str, metrics: list["Metric"], params: dict[str, Any]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(run_id, metrics, [Param(key, str(value)) for key, value in params.items()])

    def _close(self, key: str, status: str, ended: float | None, version: str) -> None:
        if ended is None:
            self.client.update_run(self.run_ids[key], STATUS[status])
        else:
            self.client.set_terminated(self.run_ids[key], STATUS[status], _milliseconds(ended))
        self.client.set_tag(self.run_ids[key], "hcan.version", version)
        self.versions[key] = version


def _fingerprint(path: Path) -> str:
    return digest((path / "model.json" if path.is_dir() else path).read_bytes().hex())


def _summary(children: list[Record], kind: str) -> dict[str, float | None]:
    """Mean and sample standard deviation. A search counts its pruned trials; other stages count only whole runs."""
    counted = ("finished", "pruned") if kind == "search" else ("finished",)
    scores: dict[str, list[float]] = {}
    for record in children:
        if record.result.status in counted:
            scores.setdefault("dev_f1", []).append(record.result.dev_f1)
            if record.result.test_f1 is not None:
                scores.setdefault("test_f1", []).append(record.result.test_f1)
            if kind == "confirm":
                scores.setdefault(f"trial_{record.trial}/dev_f1", []).append(record.result.dev_f1)
    summary: dict[str, float | None] = {"runs": len(children)}
    for name, values in scores.items():
        summary |= {f"{name}_mean": mean(values), f"{name}_std": stdev(values) if len(values) > 1 else None}
    return summary


def _metrics(values: dict[str, Any], moment: float, step: int = 0) -> list["Metric"]:
    from mlflow.entities import Metric

    return [Metric(name, value, _milliseconds(moment), step) for name, value in values.items() if value is not None]


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
