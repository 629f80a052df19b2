"""Features are made once for each corpus and encoder recipe."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from hcan.config import Config, EncoderConfig
from hcan.console import say
from hcan.data.dataset import Dataset
from hcan.data.features import Features, read_prepared, write_features
from hcan.data.overview import overview
from hcan.data.turns import Corpus
from hcan.errors import UserError
from hcan.files import atomic, cache_folder, digest, digest_files
from hcan.metrics import Metric

# Raise this when the same text and settings come to mean another recipe, beyond rounding and dropout's draws.
RECIPE = 1


def encoder_files(encoder: EncoderConfig | None) -> str | None:
    """An encoder in a folder is known by what the folder holds, not by where it is."""
    return digest_files(Path(encoder.model), "*") if encoder and Path(encoder.model).is_dir() else None


def cache_entry(corpus: Corpus, config: Config) -> Path:
    assert config.encoder
    settings = config.encoder.model_dump(exclude_defaults=True)
    if files := encoder_files(config.encoder):
        settings["model"] = files
    chosen_by = config.train.metric if config.encoder.epochs else None
    return cache_folder() / "features" / digest([RECIPE, corpus.data_hash, settings, chosen_by])


@dataclass(frozen=True)
class Encoding:
    """All that it takes to make one cache entry, on any machine."""

    key: str
    corpus: Corpus
    config: EncoderConfig
    metric: Metric
    device: str

    @property
    def checkpoint(self) -> Path:
        return cache_folder() / "features" / f"{self.key}.checkpoint"


Encode = Callable[[Encoding, Path], Features]  # it also saves the encoder in that folder


def encode_here(job: Encoding, encoder_folder: Path) -> Features:
    from hcan.encoder.extract import extract  # takes seconds, which a cache hit does not pay
    from hcan.environment import gpu_memory

    with gpu_memory(f"Lower encoder.batch_size or encoder.{'context' if job.config.context else 'max_tokens'}."):
        features, encoder = extract(job.corpus, job.config, job.metric, job.device, job.checkpoint)
    encoder.save(encoder_folder)
    return features


def prepare_features(dataset: Dataset, config: Config, device: str = "auto", encode: Encode = encode_here) -> Features:
    content = dataset.content
    metric = Metric(config.train.metric, content.turns.labels)
    if isinstance(content, Features):
        return content
    assert config.encoder
    entry = cache_entry(content, config)
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say("Another command is preparing these features. Waiting for it.")
        lock.acquire()
    try:
        if not entry.exists():
            say(overview(dataset).text)  # a misreading should show before the encoder takes its time
            _fill(entry, Encoding(entry.name, content, config.encoder, metric, device), encode)
    finally:
        lock.release()
    try:
        return read_prepared(entry)
    except UserError as error:
        raise UserError(f"{error}\nThe cache is damaged. Delete {entry} to prepare these features again.") from None


def _fill(entry: Path, job: Encoding, encode: Encode) -> None:
    manner = "fine-tuned" if job.config.epochs else "frozen"
    say(f"Preparing features with {job.config.model}, {manner}. They will be cached.")
    with atomic(entry) as draft:
        write_features(encode(job, draft / "encoder"), draft / "features.parquet")
    job.checkpoint.unlink(missing_ok=True)
