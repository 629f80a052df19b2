"""A study's folder, which is the record of all its work. Every file is written whole or not at all."""

import json
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import ValidationError

from hcan.config import Config
from hcan.data.dataset import Dataset
from hcan.data.features import Features, read_prepared, write_features
from hcan.data.splits import Vectors
from hcan.encoder.cache import Encode, encode_here, encoder_files, prepare_features
from hcan.errors import UserError
from hcan.files import atomic, check_format, share_folder, write_text
from hcan.folders import STUDY_FILE
from hcan.metrics import Metric
from hcan.unit import MATHEMATICS, Outputs, Unit, Value
from tuning.record import STUDY_FORMAT, Header, Record, SearchState, Stage, State

LOCK_FILE = ".lock"
COLUMNS_FILE = "columns.safetensors"


def _read[V: Value](path: Path, kind: type[V]) -> V:
    try:
        content = json.loads(path.read_bytes())
        if kind is Header:
            check_format(content["format"], STUDY_FORMAT, path)
        return kind.model_validate(content)
    except (ValueError, KeyError, TypeError, ValidationError):
        fix = "Delete it, and that run is repeated" if kind is Record else "Restore it from a copy"
        raise UserError(f"{path} is damaged. {fix}.") from None


class Study:
    """Anyone may read a study. To write, hold it through `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = _read(folder / STUDY_FILE, Header)
        self.state = _read(folder / "state.json", State) if (folder / "state.json").exists() else State()
        records = (_read(path, Record) for path in (folder / "results").glob("*.json"))
        self.records = sorted(records, key=lambda record: record.result.ended)
        # By unit. The first run stays the one that tables cite, even if it is trained again for its weights.
        self._finished: dict[str, Record] = {}
        self._with_weights: dict[str, Record] = {}
        for record in self.records:
            self._index(record)

    def _index(self, record: Record) -> None:
        if record.result.status == "finished":
            self._finished.setdefault(key := record.result.unit.key, record)
            if record.has_weights:
                self._with_weights.setdefault(key, record)

    @cached_property
    def features(self) -> Features:
        features = read_prepared(self.folder / "data")
        if features.data_hash != self.header.data_hash:
            raise UserError(f"{self.folder / 'data'} no longer holds this study's features. Restore it from a copy.")
        if (path := self.folder / "data" / COLUMNS_FILE).exists():
            try:
                return replace(features, columns=safetensors.numpy.load_file(path))
            except safetensors.SafetensorError:
                raise UserError(f"{path} is damaged. Restore it from a copy.") from None
        return features

    def add_columns(self, columns: Mapping[str, Vectors]) -> None:
        """A further column joins the study when a backbone first asks for it, and never changes afterwards."""
        stored = self.features.columns if columns else {}
        if changed := [name for name in columns if name in stored and not np.array_equal(columns[name], stored[name])]:
            raise UserError(
                f"{self.folder} has other values in the column {changed[0]}. Start a new study with --name."
            )
        if columns.keys() - stored.keys():
            with atomic(self.folder / "data" / COLUMNS_FILE) as draft:
                safetensors.numpy.save_file({**columns, **stored}, draft)
            del self.features

    @property
    def trials(self) -> list[Record]:
        return self.trials_of("search", self.state)

    def trials_of(self, stage: str, search: SearchState) -> list[Record]:
        """The latest record of each trial: one that ran out of time runs again when there is more."""
        written_off = set(search.written_off)
        counted = (record for record in self.records if record.stage == stage and record.id not in written_off)
        return list({record.trial: record for record in counted}.values())

    @property
    def winner(self) -> Config | None:
        return self.state.selections[-1].config if self.state.selections else None

    def final_runs(self, config: Config | None, with_weights: bool = False) -> list[Record]:
        finished = list((self._with_weights if with_weights else self._finished).values())  # a copy, for other threads
        runs = [record for record in finished if record.result.unit.final and record.result.unit.config == config]
        return sorted(runs, key=lambda record: record.result.unit.seed)

    def with_encoder(self, config: Config) -> Config:
        """The study's own encoder made the features, wherever a copy of it is now."""
        return config.model_copy(update={"encoder": self.header.encoder})

    def unit(self, config: Config, seed: int, final: bool = False) -> Unit:
        return Unit(config=self.with_encoder(config), data_hash=self.header.data_hash, seed=seed, final=final)

    def finished(self, unit: Unit, with_weights: bool = False) -> Record | None:
        return (self._with_weights if with_weights else self._finished).get(unit.key)

    def runs_on(self, config: Config, seeds: list[int]) -> list[Record]:
        """The final runs that have finished."""
        return [run for seed in seeds if (run := self.finished(self.unit(config, seed, final=True)))]

    def weights(self, record: Record) -> bytes:
        return self._tensors(record, "weights")

    def probabilities(self, record: Record) -> dict[str, NDArray[np.float32]]:
        return safetensors.numpy.load(self._tensors(record, "probabilities"))

    def _tensors(self, record: Record, name: str) -> bytes:
        path = self._file(record, f"{name}.safetensors")
        try:
            safetensors.deserialize(content := path.read_bytes())
        except (OSError, safetensors.SafetensorError):
            raise UserError(f"{path} is damaged. Delete {self._file(record, 'json')} to repeat that run.") from None
        return content

    def _file(self, record: Record, suffix: str) -> Path:
        return self.folder / "results" / f"{record.id}.{suffix}"

    def add(self, record: Record, outputs: Outputs | None) -> None:
        if outputs:  # first, so that a record never lacks them
            if record.has_weights:
                with atomic(self._file(record, "weights.safetensors")) as draft:
                    draft.write_bytes(outputs.weights)
            with atomic(self._file(record, "probabilities.safetensors")) as draft:
                draft.write_bytes(safetensors.numpy.save(outputs.probabilities))
        write_text(self._file(record, "json"), record.model_dump_json())
        self.records.append(record)
        self._index(record)

    def update(self, **changes: Any) -> None:
        state = self.state.model_copy(update=changes)
        if state != self.state:
            write_text(self.folder / "state.json", state.model_dump_json(indent=2))
            self.state = state

    @contextmanager
    def stage(self, key: str, kind: str, title: str | None, config: Config | None) -> Iterator[None]:
        started = self.state.stages[key].started if key in self.state.stages else time.time()
        self._set_stage(key, Stage(kind=kind, title=title, config=config, status="running", started=started))
        try:
            yield
        except BaseException as error:
            with suppress(OSError):  # the first error says more
                self.end_stage(key, "failed" if isinstance(error, Exception) else "interrupted")
            raise
        self.end_stage(key, "finished")

    def end_stage(self, key: str, status: str) -> None:
        self._set_stage(key, self.state.stages[key].model_copy(update={"status": status, "ended": time.time()}))

    def end_abandoned_stages(self) -> None:
        for key, stage in self.state.stages.items():
            if stage.status == "running":  # its command was killed
                self.end_stage(key, "interrupted")

    def _set_stage(self, key: str, stage: Stage) -> None:
        self.update(stages=self.state.stages | {key: stage})


def is_in_use(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK_FILE, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only copy
        return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise UserError(f"Another command is working on {folder}. Wait for it, or use another --name.") from None
    try:
        if (folder / STUDY_FILE).exists():
            for leftover in [path for depth in ("", "*/", "*/*/") for path in folder.glob(f"{depth}.partial-*")]:
                shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        lock.release()


def check_fit(folder: Path, dataset: Dataset, config: Config) -> None:
    """Refuse unusable data, and a folder that holds anything but a study of the same data, encoder and metric."""
    Metric(config.train.metric, dataset.content.turns.labels)
    if (folder / STUDY_FILE).exists():
        header = _read(folder / STUDY_FILE, Header)
        files = encoder_files(config.encoder)
        if not files and config.encoder == header.encoder:  # the folder may be gone, since the study has a copy
            files = header.encoder_files
        now: dict[str, Any] = {
            "source_hash": dataset.content.data_hash,
            "encoder": config.encoder,
            "encoder_files": files,
        }
        now |= {"metric": config.train.metric, "mathematics": MATHEMATICS}
        refuse_differences(folder, _identity(header), _identity(header.model_copy(update=now)))
    elif any(folder.glob("[!.]*")) and not (folder / ".creating").exists():
        raise UserError(f"{folder} holds files but no study. Give a new or empty folder.")


def open_study(folder: Path, dataset: Dataset, config: Config, device: str, encode: Encode = encode_here) -> Study:
    """Open the study, or create it with its own copy of the features. Call this inside `locked`."""
    check_fit(folder, dataset, config)
    if not (folder / STUDY_FILE).exists():
        features = prepare_features(dataset, config, device, encode)
        (folder / ".creating").touch()
        with atomic(folder / "data") as draft:
            write_features(features, draft / "features.parquet")
            if features.encoder_folder:
                share_folder(features.encoder_folder, draft / "encoder")
        header = Header(
            id=uuid.uuid4().hex,
            dataset=dataset.name,
            kind=dataset.kind,
            source_hash=dataset.content.data_hash,
            data_hash=features.data_hash,
            encoder=config.encoder,
            encoder_files=encoder_files(config.encoder),
            metric=config.train.metric,
        )
        write_text(folder / STUDY_FILE, header.model_dump_json(indent=2))
        (folder / ".creating").unlink()
    study = Study(folder)
    study.end_abandoned_stages()
    return study


def _identity(header: Header) -> dict[str, Any]:
    return {
        "the data (hash)": header.source_hash,
        **{f"encoder.{key}": value for key, value in header.encoder or ()},
        **({"encoder.model": f"files with hash {header.encoder_files}"} if header.encoder_files else {}),
        "--metric": header.metric,
        "the version of the model's mathematics": header.mathematics,
    }


def refuse_differences(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    differences = [
        f"\n  {key}: {stored.get(key)} there, {asked.get(key)} now"
        for key in {**stored, **asked}
        if stored.get(key) != asked.get(key)
    ]
    if differences:
        raise UserError(
            f"{folder} holds a different study:{''.join(differences)}\n"
            "Repeat its settings to continue it, or start a new one with --name or --out."
        )
