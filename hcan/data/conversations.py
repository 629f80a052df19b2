"""From tables to checked conversations, with text or with features."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from hcan.data import cells
from hcan.data.columns import Reading, assign_roles, find_column
from hcan.data.features import Features, to_vectors
from hcan.data.splits import Vectors
from hcan.data.table import Table
from hcan.data.turns import Corpus, Turns, arrange, one_spelling
from hcan.errors import UserError

UNSPLIT = "test"  # where all turns are until they have a split


@dataclass(frozen=True)
class Conversations:
    content: Corpus | Features
    tables: list[Table]
    order: list[int]  # for each turn, its row in the tables laid end to end
    has_split: bool
    feature_columns: list[tuple[int, ...]]  # for each table
    notes: list[str]  # how the files were understood

    def only(self, dialogues: list[tuple[str, str]]) -> "Conversations":
        """By split and id."""
        content = self.content
        rows = [row for key in dialogues for row in content.turns.dialogues[key]]
        turns = Turns(**{name: [column[row] for row in rows] for name, column in content.turns.columns().items()})
        if isinstance(content, Corpus):
            content = Corpus(turns, [content.texts[row] for row in rows])
        else:
            content = replace(content, turns=turns, vectors=content.vectors[rows])
        return replace(self, content=content, order=[self.order[row] for row in rows])

    def further(self, names: Iterable[str]) -> dict[str, Vectors]:
        """The feature columns that a backbone asks for, in the order of the turns."""

        def read(name: str) -> Vectors:
            asked = f"the backbone asks for {name}"
            positions = [find_column(table.names, name, asked, table.source)[0] for table in self.tables]
            return _vectors(self.tables, positions, is_further=True)[self.order]

        return {name: read(name) for name in names}


def _vectors(tables: list[Table], positions: list[int], is_further: bool = False) -> Vectors:
    parts = [
        to_vectors(cells.vector_column(table, position, is_further), table.place)
        for table, position in zip(tables, positions, strict=True)
    ]
    for table, part in zip(tables, parts, strict=True):
        if part.shape[1] != parts[0].shape[1]:
            raise UserError(f"{table.place(0)}: {part.shape[1]} features, where {parts[0].shape[1]} are expected.")
    return np.concatenate(parts) if parts[1:] else parts[0]


class Reader:
    """Each role's cells over all the tables. `prefer` decides where the files have both text and features."""

    def __init__(self, tables: list[Table], reading: Reading, source: str, prefer: str = "features") -> None:
        self.tables, self.reading, self.source = tables, reading, source
        self.roles = [assign_roles(table.names, reading, table.source) for table in tables]
        self.starts = [0, *accumulate(map(len, tables))]
        self.kind = prefer if prefer in self.roles[0] else "features" if "features" in self.roles[0] else "text"
        self.has_split = any(table.split or "split" in roles for table, roles in zip(tables, self.roles, strict=True))
        self.has_own_ids = all(table.has_own_ids for table in tables)
        self.require(self.kind)
        if reading.columns.get("dialogue") != "":
            self.require("dialogue", ", or say with --column dialogue= that all rows are one dialogue")
        if not reading.speakers:
            self.require("speaker", ", or choose --speakers alternate (two take turns) or --speakers same")

    def require(self, role: str, alternative: str = "") -> None:
        for table, roles in zip(self.tables, self.roles, strict=True):
            if role not in roles:
                raise UserError(
                    f"{table.source}: no column is recognised as the {role}, among {', '.join(table.names)[:300]}. "
                    f"Name it with --column {role}=NAME{alternative}."
                )

    def has(self, role: str) -> bool:
        """In all tables. One that only some have is required of the rest."""
        if any(role in roles for roles in self.roles):
            self.require(role)
        return role in self.roles[0]

    def place(self, row: int) -> str:
        number = bisect_right(self.starts, row) - 1
        return self.tables[number].place(row - self.starts[number])

    def column(self, role: str) -> list[str]:
        found = []
        for table, roles in zip(self.tables, self.roles, strict=True):
            if role not in roles:
                found += [(table.split or "") * (role == "split")] * len(table)
            elif role == "label":
                found += cells.labels(table, roles[role], self.reading)
            else:
                found += (cells.utterances if role == "text" else cells.values)(table, roles[role])
        # Ready features come from programs, and keep their names as they are.
        return cells.names(found) if self.kind == "text" and role != "text" else found

    def ids_in(self, name: str, option: str) -> list[str]:
        """The cells of a column that has no role."""
        columns = (cells.values(it, find_column(it.names, name, option, it.source)) for it in self.tables)
        return cells.ids(cells.names([cell for column in columns for cell in column]), self.place)

    def counts_turns(self) -> bool:
        """Whether a column numbers the turns within each dialogue, and not the rows or the time."""
        given = self.column("turn") if self.has("turn") else []
        return len(set(given)) < len(given) and cells.turn_numbers(given) is given

    def _content(self) -> Any:
        if self.kind == "text":
            return self.column("text")
        return _vectors(self.tables, [roles["features"][0] for roles in self.roles])

    def read(self, splits: Sequence[str] | None = None) -> Conversations:
        """As the files have it: perhaps with no split, and no labels."""
        count = self.starts[-1]
        splits = splits or (self.column("split") if self.has_split else [UNSPLIT] * count)
        dialogues = cells.ids(self.column("dialogue"), self.place) if self.has("dialogue") else ["1"] * count
        numbers = cells.turn_numbers(self.column("turn")) if self.has("turn") else range(count)
        speakers = self.column("speaker") if self.has("speaker") else ["A"] * count
        if self.kind == "text":
            speakers = one_spelling(list(map(cells.first_listed, speakers)))
        rows = list(zip(splits, dialogues, numbers, speakers, self.column("label"), strict=True))
        turns, order = arrange(rows, self.source, self.place)

        positions = [position for rows in turns.dialogues.values() for position in range(len(rows))]
        if not self.has("turn") or not isinstance(numbers[0], str):
            turns = replace(turns, turn=positions)
        if not self.has("speaker") and self.reading.speakers == "alternate":
            turns = replace(turns, speaker=["AB"[position % 2] for position in positions])
        content = self._content()
        if self.kind == "text":
            content = Corpus(turns, [content[row] for row in order])
        else:
            content = Features(turns, content[order], self.tables[0].origin)
        feature_columns = [roles.get("features", ()) for roles in self.roles]
        return Conversations(content, self.tables, order, self.has_split, feature_columns, self._notes())

    def _notes(self) -> list[str]:
        names, unused = self.tables[0].names, {"text", "features"} - {self.kind}
        used = {role: "+".join(names[i] for i in found) for role, found in self.roles[0].items() if role not in unused}
        return [
            *dict.fromkeys(f"Read as {table.note}." for table in self.tables if table.note),
            f"Columns: {', '.join(f'{role}={name}' for role, name in used.items())}",
            *(["Turns are in the order of the rows."] if "turn" not in used else []),
            *([f"Speakers: {self.reading.speakers}, as asked."] if "speaker" not in used else []),
        ]
