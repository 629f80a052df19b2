"""Files of cells: CSV, TSV and Excel, as people save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from hcan.data.columns import Reading, roles_in
from hcan.data.table import Table, split_named
from hcan.data.text import read_text
from hcan.data.turns import cell_text
from hcan.errors import UserError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # rows
Rows = Iterable[tuple[int, Sequence[Any]]]  # each with its number


def read_delimited(path: Path, reading: Reading) -> list[Table]:
    """The header says where the table starts and what divides its cells, so neither is guessed from the data."""
    text, note = read_text(path, reading.encoding)
    lines = [line.removeprefix("\N{BYTE ORDER MARK}") for line in io.StringIO(text, newline=None)]
    csv.field_size_limit(2**31 - 1)
    heads = [(start, delimiter) for start in range(min(len(lines), HEADER_WITHIN)) for delimiter in DELIMITERS]

    def likeness(head: tuple[int, str]) -> tuple[int, int]:
        cells = next(csv.reader([lines[head[0]]], delimiter=head[1], skipinitialspace=True), [])
        return roles_in(cells, reading), len(cells) > 1

    start, delimiter = max(heads, key=likeness, default=(0, ","))
    rows = _cells(path, lines, start, delimiter)
    return [replace(_table(str(path), "line", rows), note=note)]


def _cells(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, strict=True, skipinitialspace=True)
    first, width = start + 1, 0
    try:
        for row in reader:
            last, width = start + reader.line_num, width or len(row)
            # A stray opening quote would swallow the rows up to the next quote without any error.
            if last > first and _are_rows(lines[first - 1 : last], delimiter, width):
                raise csv.Error(f"a quote opens here and closes on line {last}, around what look like whole rows")
            yield first, row
            first = last + 1
    except csv.Error as error:
        advice = 'Put a cell that holds a quote in quotes, with each " in it doubled.'
        raise UserError(f"{path}, line {first}: broken CSV: {error}. {advice}") from None


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Each has the cells of a row exactly, or else enough of them and the same kind of first cell."""
    rows = [line.split(delimiter) for line in lines if line.strip()]
    shapes = {re.sub(r"[^\W_]+", lambda word: "9" if word[0].isdecimal() else "a", row[0]) for row in rows}
    return len(rows) > 1 and all(len(row) == width or (len(row) > width and len(shapes) == 1) for row in rows)


def read_workbook(path: Path, reading: Reading) -> list[Table]:
    """The sheet that holds conversations, or one for each split."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        merged = {} if path.suffix.lower() == ".ods" else {"load_merged_cells": True}
        sheets = {name: _unmerged(book.get_sheet_by_name(name, **merged)) for name in book.sheet_names}
    except CalamineError as error:
        raise UserError(f"{path}: not a readable workbook. {error}") from None
    likeness = {
        name: [roles_in(list(map(cell_text, row)), reading) for row in rows[:HEADER_WITHIN]] or [0]
        for name, rows in sheets.items()
    }
    enough = min(max(map(max, likeness.values())), 2)
    starts = {name: found.index(max(found)) for name, found in likeness.items() if max(found) >= enough}
    if len(starts) > 1 and enough and not all(map(split_named, starts)):
        raise UserError(
            f"{path}: the sheets {', '.join(starts)} all hold conversations. Keep one, or name them after splits."
        )
    tables = [
        _table(f"{path}, sheet {name}", "row", islice(enumerate(sheets[name], 1), start, None))
        for name, start in list(starts.items())[: None if enough else 1]
    ]
    return (
        [replace(it, split=split_named(name)) for it, name in zip(tables, starts, strict=True)]
        if tables[1:]
        else tables
    )


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A cell that is merged downwards holds for each of its rows."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in (row for row in rows[top + 1 : bottom + 1] if left < len(row)):
            row[left] = rows[top][left]
    return rows


def _table(source: str, unit: str, rows: Rows) -> Table:
    filled = ((number, row) for number, row in rows if any(map(_is_filled, row)))
    header = next(filled, (0, []))[1]
    names, numbers, kept = list(map(cell_text, header)), [], []
    named = max((index + 1 for index, name in enumerate(names) if name), default=0)
    heading = [name.casefold() for name in names[:named]]
    for number, row in filled:
        if len(row) < named or (unit == "line" and any(map(_is_filled, row[named:]))):  # as after an unquoted comma
            raise UserError(f"{source}, {unit} {number}: {len(row)} fields, where the header has {named}.")
        # Files that were joined repeat the header.
        if any(cell_text(cell).casefold() != name for cell, name in zip(row, heading, strict=False)):
            numbers.append(number)
            kept.append(row)
    columns = [[_whole(row[index]) if index < len(row) else "" for row in kept] for index in range(len(names))]
    used = [index for index, name in enumerate(names) if name or any(map(_is_filled, columns[index]))]
    return Table(
        source,
        [names[index] for index in used],
        [columns[index] for index in used],
        lambda index: f"{source}, {unit} {numbers[index]}",
        has_nulls=False,
    )


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _whole(cell: Any) -> Any:
    """Excel has only floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
