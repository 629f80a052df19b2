"""The table that every reader produces: a row for each turn, checked and in one fixed order."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from typing import Any

from hcan.errors import UserError
from hcan.files import digest

SPLITS = ("train", "dev", "test")
SPLIT_ALIASES = {"val": "dev", "valid": "dev", "validation": "dev", "development": "dev"}
SPLIT_ALIASES |= {"training": "train", "testing": "test"}
MAX_TURNS = 2000  # attention is quadratic in the length of a dialogue
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Turns:
    """Columns, sorted by split, dialogue and turn."""

    split: list[str]
    dialogue_id: list[str]
    turn: list[int]
    speaker: list[str]
    label: list[str | None]  # None: context only

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({label for label in self.label if label is not None}))

    @cached_property
    def dialogues(self) -> dict[tuple[str, str], range]:
        """The rows of each, by split and id."""
        found, start = {}, 0
        for key, rows in groupby(zip(self.split, self.dialogue_id, strict=True)):
            found[key] = range(start, start := start + len(list(rows)))
        return found

    def columns(self) -> dict[str, list[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def rows_of(self, split: str) -> slice:
        start = self.split.index(split)
        return slice(start, start + self.split.count(split))

    def dialogue_lengths(self, split: str) -> list[int]:
        return [len(rows) for key, rows in self.dialogues.items() if key[0] == split]

    def hash_with(self, content: bytes | memoryview) -> str:
        """The data hash, given the rows' text or features."""
        return digest([self.columns(), hashlib.sha256(content).hexdigest()])


@dataclass(frozen=True)
class Corpus:
    turns: Turns
    texts: list[str]

    @cached_property
    def data_hash(self) -> str:
        return self.turns.hash_with(digest(self.texts).encode())


def arrange(rows: Sequence[Sequence[Any]], source: str, place: Callable[[int], str]) -> tuple[Turns, list[int]]:
    """Check and sort rows of (split, dialogue id, turn, speaker, label). `place` names a row in errors.

    Also returns the index in `rows` of each sorted row, by which the caller orders its text or features.
    """
    labels = one_spelling([cell_text(row[4]) for row in rows])
    cleaned = []
    seen: dict[tuple[str, str, int], int] = {}
    for index, row in enumerate(rows):
        try:
            split, dialogue, turn, speaker = _clean(row)
        except ValueError as error:
            raise UserError(f"{place(index)}: {error}.") from None
        first = seen.setdefault((split, dialogue, turn), index)
        if first != index:
            raise UserError(f"{place(index)}: turn {turn} of dialogue {dialogue} is already in {place(first)}.")
        cleaned.append((split, dialogue, turn, speaker, labels[index] or None))

    # Shorter ids first puts numeric ids in numeric order.
    keys = [(SPLITS.index(split), len(dialogue), dialogue, turn) for split, dialogue, turn, _, _ in cleaned]
    order = sorted(range(len(cleaned)), key=keys.__getitem__)
    columns: list[list[Any]] = [[cleaned[index][column] for index in order] for column in range(5)]
    turns = Turns(*columns)
    for (_, dialogue), span in turns.dialogues.items():
        if len(span) > MAX_TURNS:
            raise UserError(f"{source}: dialogue {dialogue} has {len(span)} turns; the limit is {MAX_TURNS}.")
    return turns, order


def one_spelling(names: Sequence[str]) -> list[str]:
    """Of those that differ only in case, the commonest."""
    spellings: dict[str, str] = {}
    for spelling, _ in Counter(names).most_common():
        spellings.setdefault(spelling.casefold(), spelling)
    return [spellings[name.casefold()] for name in names]


def plain_text(text: str) -> str:
    """One spelling for text that looks the same: composed accents and ordinary spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def cell_text(value: Any) -> str:
    if isinstance(value, float):  # pandas turns whole numbers into floats, and gaps into NaN
        value = None if value != value else int(value) if value.is_integer() else value
    return "" if value is None else plain_text(str(value))


def _clean(row: Sequence[Any]) -> tuple[str, str, int, str]:
    split, dialogue, turn, speaker = map(cell_text, row[:4])
    for name, value in ("split", split), ("dialogue id", dialogue), ("turn number", turn), ("speaker", speaker):
        if not value:
            raise ValueError(f"the {name} is empty")
    split = SPLIT_ALIASES.get(split.lower(), split.lower())
    if split not in SPLITS:
        raise ValueError(f"the split is {split!r}; use train, dev or test")
    if not turn.removesuffix(".0").isdecimal():
        raise ValueError(
            f"the turn number is {turn!r}; use a whole number from 0, or the rows' order with --column turn="
        )
    return split, dialogue, int(turn.removesuffix(".0")), speaker


def check_usable(turns: Turns, source: str, hint: str) -> None:
    for split in SPLITS:
        if split not in turns.split or not any(turns.label[turns.rows_of(split)]):
            raise UserError(f"{source}: the {split} split has no labelled turn. Each split needs some.{hint}")
    if not 2 <= len(turns.labels) <= MAX_CLASSES:
        raise UserError(f"{source}: {len(turns.labels)} distinct labels; there must be from 2 to {MAX_CLASSES}.")
