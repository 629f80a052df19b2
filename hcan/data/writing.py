"""Columns as a file for users, in the format that its name says."""

import io
import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hcan.errors import UserError
from hcan.escaping import csv_text

Columns = dict[str, list[Any]]
EXCEL_ROWS, EXCEL_CELL = 1_048_576, 32_767


def rows_of(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_rows(columns: Columns) -> list[dict[str, Any]]:
    """With dates and the like as text, and NaN, which JSON lacks, as null."""
    return list(json.loads(json.dumps(rows_of(columns), default=str), parse_constant=lambda _: None))


def _flat(cell: Any) -> Any:
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell


def to_csv(columns: Columns, delimiter: str = ",") -> str:
    return csv_text([columns, *(map(_flat, row) for row in zip(*columns.values(), strict=True))], delimiter)


def _delimited(columns: Columns, delimiter: str) -> bytes:
    return to_csv(columns, delimiter).encode("utf-8-sig")  # without the mark, Excel misreads UTF-8


def _json(columns: Columns, as_lines: bool) -> bytes:
    lines = [json.dumps(row, ensure_ascii=False) for row in json_rows(columns)]
    return ("\n".join(lines) if as_lines else "[\n" + ",\n".join(lines) + "\n]").encode() + b"\n"


def _parquet(columns: Columns) -> bytes:
    def array(cells: list[Any]) -> pa.Array:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):  # a spreadsheet's column may mix numbers and text
            return pa.array([None if cell is None else str(cell) for cell in cells])

    pq.write_table(pa.table({name: array(cells) for name, cells in columns.items()}), file := io.BytesIO())
    return file.getvalue()


def _workbook(columns: Columns) -> bytes:
    from xlsxwriter import Workbook

    cells = [[name, *map(_flat, column)] for name, column in columns.items()]
    if len(cells[0]) > EXCEL_ROWS or any(len(str(cell)) > EXCEL_CELL for column in cells for cell in column):
        raise UserError(
            f"Excel holds {EXCEL_ROWS:,} rows and {EXCEL_CELL:,} characters a cell. Write .csv or .parquet."
        )
    options = {"nan_inf_to_errors": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with Workbook(file := io.BytesIO(), options) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same rows give the same bytes
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        for index, column in enumerate(cells):
            sheet.write_column(0, index, column)
    return file.getvalue()


WRITERS: dict[str, Callable[[Columns], bytes]] = {
    ".csv": partial(_delimited, delimiter=","),
    ".tsv": partial(_delimited, delimiter="\t"),
    ".json": partial(_json, as_lines=False),
    ".jsonl": partial(_json, as_lines=True),
    ".parquet": _parquet,
    ".xlsx": _workbook,
}


def writer_for(path: Path) -> Callable[[Columns], bytes]:
    if path.suffix.lower() not in WRITERS:
        raise UserError(f"--to {path}: end its name with one of {', '.join(WRITERS)}.")
    return WRITERS[path.suffix.lower()]
