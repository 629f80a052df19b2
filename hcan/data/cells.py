"""What the cells of each role mean."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from hcan.data.columns import Reading
from hcan.data.table import Table
from hcan.data.turns import cell_text
from hcan.errors import UserError

# Older copies of MELD hold Windows punctuation as control characters, such as U+0092 for an apostrophe.
MISCODED_PUNCTUATION = {code: bytes([code]).decode("cp1252") for code in (0x85, *range(0x91, 0x98))}
MAYBE_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?", "\\n"}


def _refuse(cells: Iterable[Any], is_wrong: Callable[[Any], object], place: Callable[[int], str], problem: str) -> None:
    for index, cell in enumerate(cells):
        if is_wrong(cell):
            raise UserError(f"{place(index)}: {problem}.")


def values(table: Table, positions: tuple[int, ...]) -> list[str]:
    """As text. Several columns are joined, and are empty if any of them is."""
    for position in positions:
        problem = f"{table.names[position]} must be a single value"
        _refuse(table.columns[position], lambda cell: isinstance(cell, list | dict | pa.Scalar), table.place, problem)
    columns = [map(cell_text, table.columns[position]) for position in positions]
    return ["_".join(parts) * all(parts) for parts in zip(*columns, strict=True)]


def names(cells: list[str]) -> list[str]:
    """pandas writes 7 as 7.0 in a column with gaps."""
    return [re.sub(r"(?<=\d)\.0(?=_|$)", "", cell) if ".0" in cell else cell for cell in cells]


def ids(cells: list[str], place: Callable[[int], str]) -> list[str]:
    problem = "a spreadsheet has rounded the id. Export the ids again, as text"
    _refuse(cells, re.compile(r"\d[.,\d]*E\+\d+").fullmatch, place, problem)
    return cells


def utterances(table: Table, positions: tuple[int, ...]) -> list[str]:
    problem = 'the text is missing. For a turn without words, give ""'
    _refuse(table.columns[positions[0]], lambda cell: cell is None or cell != cell, table.place, problem)
    return [cell.translate(MISCODED_PUNCTUATION).replace("\r\n", "\n") for cell in values(table, positions)]


def first_listed(speakers: str) -> str:
    """EmoryNLP writes ['Ross Geller', 'Rachel Green']. Like COSMIC, take the first."""
    listed = re.match(r"""\[\s*(['"])(.*?)\1\s*[,\]]""", speakers)
    return listed[2] if listed else speakers


def labels(table: Table, positions: tuple[int, ...], reading: Reading) -> list[str]:
    missing = {word.strip().casefold() for word in reading.no_label or ()}
    cells = ["" if cell.casefold().removesuffix(".0") in missing else cell for cell in values(table, positions)]
    for label in () if "" in missing else dict.fromkeys(cells):
        if label.casefold() in MAYBE_MISSING or re.fullmatch(r"-\d+(\.0)?", label):
            index = cells.index(label)
            if not (table.has_nulls and isinstance(table.columns[positions[0]][index], str)):
                label = label.removesuffix(".0")
                raise UserError(
                    f"{table.place(index)}: the label {label} could be a class or mean none. "
                    f"Say which with --no-label={label}, or with --no-label= if all other labels are classes."
                )
    return cells


def turn_numbers(cells: list[str]) -> Sequence[Any]:
    """Times in ISO form count too. Turns at the same time keep the file's order."""
    if not cells or not re.match(r"\d{4}-\d\d-\d\d[T ]", cells[0]):
        return cells
    try:
        times = [datetime.fromisoformat(cell) for cell in cells]
        ranks = {row: rank for rank, row in enumerate(sorted(range(len(times)), key=times.__getitem__))}
    except (ValueError, TypeError):
        return cells
    return [ranks[row] for row in range(len(cells))]


def vector_column(table: Table, position: int, is_further: bool) -> pa.ChunkedArray:
    """A further column may also have a single number for each turn."""
    column = table.columns[position]
    if isinstance(column, pa.ChunkedArray):
        return column
    rows = []
    for index, cell in enumerate(column):
        try:
            cell = json.loads(cell) if isinstance(cell, str) else cell
            cell = [cell] if is_further and isinstance(cell, int | float) else cell
            rows.append(pa.array([] if cell is None else cell).cast(pa.float32(), safe=False))
        except (ValueError, TypeError, OverflowError, pa.ArrowException):
            fix = (
                ", or one such as 0.5"
                if is_further
                else ". If it does not hold the turns' features, add --column features="
            )
            raise UserError(f"{table.place(index)}: {table.names[position]} must be a list of numbers{fix}.") from None
    return pa.chunked_array(
        [pa.array([row.to_numpy(zero_copy_only=False) for row in rows], pa.large_list(pa.float32()))]
    )
