"""A user's file as columns, before any of them has a meaning."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hcan.data.turns import SPLIT_ALIASES, SPLITS


@dataclass(frozen=True)
class Table:
    source: str  # the file, with its sheet
    names: list[str]
    columns: list[Any]  # each a list or, for features from Parquet, an Arrow array
    place: Callable[[int], str]  # names a row in messages
    split: str | None = None  # where the name of its file, sheet or key says so
    has_nulls: bool = True  # whether the format can tell a missing value from the text NA
    has_own_ids: bool = True  # false where dialogues are only numbered by their position
    origin: Mapping[str, Any] = field(default_factory=dict)
    note: str | None = None

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0


def split_named(name: str) -> str | None:
    """As in train_sent_emo.csv or `Validation set`."""
    words = {SPLIT_ALIASES.get(word, word) for word in re.findall("[a-z]+", name.lower())} & set(SPLITS)
    return words.pop() if len(words) == 1 else None
