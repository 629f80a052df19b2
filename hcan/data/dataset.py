"""What `--dataset` names. Nothing is read or downloaded until it is needed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hcan.data.columns import Reading
from hcan.data.conversations import Conversations, Reader
from hcan.data.demo import demo_table
from hcan.data.features import Features
from hcan.data.leaks import refuse_leaks
from hcan.data.official import BENCHMARKS, RELEASES, recognise, release_tables
from hcan.data.sources import read_tables
from hcan.data.splitting import read_with_split
from hcan.data.table import Table
from hcan.data.turns import Corpus, check_usable
from hcan.errors import UserError, suggest
from hcan.folders import dataset_name

BUILT_IN = (*BENCHMARKS, "demo")


@dataclass(frozen=True)
class Dataset:
    argument: str
    data_dir: Path | None = None
    reading: Reading = field(default_factory=Reading)

    @property
    def name(self) -> str:
        return dataset_name(self.argument)

    @property
    def title(self) -> str:
        return "demo (synthetic)" if self.argument == "demo" else self.name

    @property
    def default_encoder(self) -> str | None:
        """None for ready features."""
        if self.argument == "demo":
            return "quick"
        return "base" if self.argument in RELEASES or isinstance(self.content, Corpus) else None

    @property
    def kind(self) -> str | None:
        """The known data set whose presets and search space apply."""
        return self.argument if self.argument in BUILT_IN else recognise(self.content.turns)

    @property
    def content(self) -> Corpus | Features:
        return self.conversations.content

    @cached_property
    def conversations(self) -> Conversations:
        reader = self.reader()
        reader.require("label")
        found = read_with_split(reader)
        hint = " A split by hash takes some 50 dialogues or groups; with fewer, add a split column."
        check_usable(found.content.turns, self.argument, "" if reader.has_split else hint)
        if reader.has_split and self.argument not in BUILT_IN:  # whose splits are the standard, whatever they repeat
            refuse_leaks(reader, found)
        return found

    def reader(self, prefer: str = "features") -> Reader:
        """The options for reading describe the user's own files, so a known data set beside them ignores them."""
        reading = Reading(encoding=self.reading.encoding) if self.argument in BUILT_IN else self.reading
        return Reader(self._tables(reading), reading, self.argument, prefer)

    def _tables(self, reading: Reading) -> list[Table]:
        if self.argument == "demo":
            return [demo_table()]
        if self.argument in RELEASES:
            return release_tables(RELEASES[self.argument], self.data_dir, reading)
        if self.argument == "iemocap":
            if not (folder := (self.data_dir or Path()) / "iemocap").is_dir():
                raise UserError(
                    f"IEMOCAP is licensed to each user, so it is never downloaded. Put your copy of its release, or "
                    f"COSMIC's pickle, in {folder}/ or in DIR/iemocap/ with --data-dir DIR."
                )
            return read_tables(folder, reading)
        if not (path := Path(self.argument).expanduser()).exists():
            raise UserError(f"{path} is neither a file, a folder nor a known data set. {suggest(self.name, BUILT_IN)}")
        return read_tables(path, reading)
