"""From a user's file or folder to its tables."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hcan.data import iemocap
from hcan.data.columns import Reading
from hcan.data.cosmic import read_cosmic
from hcan.data.records import read_json, read_parquet_table
from hcan.data.sheets import read_delimited, read_workbook
from hcan.data.table import Table, split_named
from hcan.errors import UserError

# By suffix, with the largest file in MB. A workbook is compressed, and is read whole.
READERS: dict[str, tuple[Callable[[Path, Reading], list[Table]], int]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), (read_delimited, 1000)),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), (read_workbook, 200)),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".feature"), (read_json, 2000)),
    **dict.fromkeys((".pkl", ".pickle"), (read_cosmic, 4000)),
    ".parquet": (read_parquet_table, 16_000),
}


def read_tables(path: Path, reading: Reading) -> list[Table]:
    if not path.is_dir():
        return _read_file(path, reading)
    if release := iemocap.release_in(path):
        return [iemocap.read_release(release)]
    files = _data_files(path)
    return [
        replace(table, split=table.split or split_named(file.name)) if files[1:] else table
        for file in files
        for table in _read_file(file, reading)
    ]


def _read_file(path: Path, reading: Reading) -> list[Table]:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` where it came from.")
    suffix = ".parquet" if start.startswith(b"PAR1") else path.suffix.lower()
    if suffix not in READERS:
        raise UserError(f"{path}: its name does not say what it is. Use one of {', '.join(READERS)}.")
    reader, limit_mb = READERS[suffix]
    if (size_mb := path.stat().st_size / 1e6) > limit_mb:
        raise UserError(f"{path} has {size_mb:,.0f} MB, and the limit for {suffix} is {limit_mb:,} MB.")
    tables = reader(path, reading)
    for table in tables:
        if not len(table):
            raise UserError(f"{table.source} has no rows{f' for the {table.split} split' if table.split else ''}.")
    return tables


def _data_files(folder: Path) -> list[Path]:
    """Those named after a split, or else the only one. Numbered parts of one split belong together."""
    files = sorted(it for it in folder.glob("[!.~]*") if it.suffix.lower() in READERS and it.is_file())
    files = [file for file in files if file.suffix == ".feature"] or files  # DAG-ERC keeps other files beside them
    named = [file for file in files if split_named(file.name)]
    if not named:
        files = [file for file in files if file.suffix != ".txt" and not file.stem.endswith("_sentences")] or files
    if not named and len(files) != 1:
        found = f"It has {', '.join(file.name for file in files)}" if files else "It has no data file"
        raise UserError(f"{folder} needs files named after train, dev and test, or else a single file. {found}.")
    for split in {split_named(file.name) for file in named}:
        rivals = [file.name for file in named if split_named(file.name) == split]
        if len({re.sub(r"\d+-of-\d+.*\.", ".", name) for name in rivals}) > 1:
            raise UserError(f"{folder}: the {split} split could be {' or '.join(rivals)}. Keep one there.")
    return named or files
