"""Files of records: JSON, JSON Lines and Parquet, with a record for each utterance or for each dialogue."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from hcan.data.columns import Reading, assign_roles, present_in
from hcan.data.features import is_vector_column, read_parquet
from hcan.data.table import Table, split_named
from hcan.data.text import read_text
from hcan.errors import UserError

Record = Mapping[str, Any]
RolesOf = Callable[[Record], dict[str, list[str]]]  # the keys of a record for each role that it has


def read_json(path: Path, reading: Reading) -> list[Table]:
    text, note = read_text(path, reading.encoding)
    values = list(_values(path, text))
    if len(values) != 1:
        return [replace(table_of(str(path), [(f"line {line}", value) for line, value in values], reading), note=note)]
    document = values[0][1]
    if isinstance(document, dict) and document and all(map(split_named, document)):
        parts = [(f"{path}, {key}", split_named(key), part) for key, part in document.items()]
    else:
        parts = [(str(path), None, document)]
    return [replace(table_of(source, _listed(part), reading), split=split, note=note) for source, split, part in parts]


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """One value, or several in a row, with the line that each starts on."""
    decoder, end, line, counted = json.JSONDecoder(), 0, 1, 0
    while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
            raise UserError(f"{path}, line {getattr(error, 'lineno', line)}: not valid JSON: {cause}.") from None
        yield line, value


def _is_turns(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, Mapping) for item in value)


def _listed(document: Any) -> list[tuple[str, Any]]:
    """The records of a list, of a wrapper such as {"data": [...]}, or of dialogues by their ids."""
    if isinstance(document, dict):
        lists = [value for value in document.values() if _is_turns(value)]
        if len(lists) == 1 and (len(document) == 1 or any(isinstance(it, list) for it in lists[0][0].values())):
            document = lists[0]
        elif all(isinstance(value, list) and (not value or _is_turns(value)) for value in document.values()):
            return [(f"dialogue {key}", {"dialogue_id": key, "turns": turns}) for key, turns in document.items()]
    listed = document if isinstance(document, list) else [document]
    return [(f"record {number}", record) for number, record in enumerate(listed, 1)]


def read_parquet_table(path: Path, reading: Reading) -> list[Table]:
    table, origin = read_parquet(path)
    found = assign_roles(table.column_names, present_in(table.column_names, reading), str(path)).get("features")
    if not (found and is_vector_column(table.column(found[0]))) and any(map(pa.types.is_nested, table.schema.types)):
        return [table_of(str(path), [(f"row {n}", record) for n, record in enumerate(table.to_pylist(), 1)], reading)]
    columns = [column if is_vector_column(column) else column.to_pylist() for column in table.columns]
    return [Table(str(path), table.column_names, columns, lambda index: f"{path}, row {index + 1}", origin=origin)]


def table_of(source: str, records: Iterable[tuple[str, Any]], reading: Reading) -> Table:
    """`records` come with their places. One that holds a whole dialogue becomes a row for each turn."""
    rows: list[Record] = []
    places, has_own_ids = [], True
    known: dict[tuple[str, ...], dict[str, tuple[int, ...]]] = {}

    def roles_of(record: Record) -> dict[str, list[str]]:
        if (names := tuple(record)) not in known:
            known[names] = assign_roles(names, present_in(names, reading), source)
        return {role: [names[index] for index in found] for role, found in known[names].items()}

    for number, (place, record) in enumerate(records):
        record = {"turns": record} if isinstance(record, list) else record
        if not isinstance(record, Mapping):
            raise UserError(f"{source}, {place}: expected an object or a list of turns, not {str(record)[:40]!r}.")
        shared, turns = _take_apart(record, roles_of, f"{source}, {place}")
        if turns is None:
            rows.append(record)
            places.append(place)
            continue
        shared = _inherited(shared, turns, roles_of, "dialogue" in reading.columns)
        if turns and "dialogue" not in roles_of({**shared, **turns[0]}):
            shared["dialogue_id"], has_own_ids = number, False
        rows += [{**shared, **turn} for turn in turns]
        places += [f"{place}, turn {count}" for count in range(1, len(turns) + 1)]
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [[row.get(name) for row in rows] for name in names]
    return Table(source, names, columns, lambda index: f"{source}, {places[index]}", has_own_ids=has_own_ids)


def _inherited(shared: dict[str, Any], turns: list[Record], roles_of: RolesOf, id_is_named: bool) -> dict[str, Any]:
    """A dialogue's own fields, under the names that its turns get them by."""
    ours, theirs = roles_of(shared), {role for turn in turns for role in roles_of(turn)}
    renamed = {}
    if "label" in ours and "label" in theirs:  # it would label the turns that have none
        renamed[ours["label"][0]] = f"{ours['label'][0]} of dialogue"
    has_id = id_is_named or "dialogue" in theirs or ours.get("dialogue", [""])[-1].lower().endswith("id")
    if not has_id:  # `id` goes before a name such as `session`
        renamed |= {key: "dialogue_id" for key in shared if key.lower() == "id"}
    return {renamed.get(key, key): value for key, value in shared.items()}


def _take_apart(record: Record, roles_of: RolesOf, place: str) -> tuple[dict[str, Any], list[Record] | None]:
    """What a dialogue's turns share, and the turns: a list of objects, or lists side by side. None if it is a turn."""
    lists = {key: value for key, value in record.items() if isinstance(value, list)}
    shared = {key: value for key, value in record.items() if key not in lists}
    if not lists or "text" in roles_of(shared):
        return shared, None
    nested = [
        turns for turns in lists.values() if _is_turns(turns) and {"text", "features"} & roles_of(turns[0]).keys()
    ]
    if len(nested) > 1:
        raise UserError(f"{place}: it has several lists of turns. Keep one.")
    if nested:
        return shared, nested[0]
    roles = roles_of(lists)
    content = (
        lists[roles["text"][0]] if "text" in roles else lists[roles["features"][0]] if "features" in roles else None
    )
    if content is None:
        return shared, None if any(lists.values()) else []
    if "text" not in roles and not (content and isinstance(content[0], list)):
        return shared, None  # one turn's features
    if uneven := [name for name, *_ in roles.values() if len(lists[name]) != len(content)]:
        raise UserError(f"{place}: {uneven[0]} has {len(lists[uneven[0]])} entries for {len(content)} turns.")
    lists = {key: value for key, value in lists.items() if len(value) == len(content)}
    return shared, [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
