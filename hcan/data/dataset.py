"""What `--dataset` names. Nothing is read or downloaded until it is needed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hcan.data.demo import generate_demo
from hcan.data.features import Features, read_features
from hcan.data.official import BENCHMARKS, RELEASES, load_release, recognise
from hcan.data.turns import Corpus
from hcan.errors import UserError, suggest

BUILT_IN = (*RELEASES, "demo")


@dataclass(frozen=True)
class Dataset:
    argument: str
    data_dir: Path | None = None

    @property
    def name(self) -> str:
        return Path(self.argument).stem

    @property
    def title(self) -> str:
        return "demo (synthetic)" if self.argument == "demo" else self.name

    @property
    def default_encoder(self) -> str | None:
        """None for ready features."""
        return "quick" if self.argument == "demo" else "base" if self.argument in RELEASES else None

    @property
    def kind(self) -> str | None:
        """The known data set whose presets and search space apply."""
        return self.argument if self.argument in BUILT_IN else recognise(self.content.turns)

    @cached_property
    def content(self) -> Corpus | Features:
        if self.argument == "demo":
            return generate_demo()
        if self.argument in RELEASES:
            return load_release(RELEASES[self.argument], self.data_dir)
        path = Path(self.argument).expanduser()
        if path.is_file():
            return read_features(path)
        wanted = "a Parquet file of features (docs/data.md)"
        if self.argument in BENCHMARKS:
            raise UserError(f"{self.argument} is licensed to each user and has no reader for its text. Give {wanted}.")
        raise UserError(f"--dataset {path} is neither a known data set nor {wanted}. {suggest(self.name, BUILT_IN)}")
