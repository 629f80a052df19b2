"""Made-up support chats, and ways of saving them."""

import csv
import io
import json
import random
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
from xlsxwriter import Workbook

SAID = {
    "verärgert": ["I am furious about {}; really!", 'You call that "support"? I’m sick of {}.'],
    "glad": ["What wonderful news about {}!", "I loved every bit of {}, merci à vous"],
    "calm": ["Here are the details of {}.\nSee below.", "None", "NA"],
}


def chat_rows(dialogues=60, seed=0):
    """The agent's turns have no label."""
    rng, rows = random.Random(seed), []
    for dialogue in range(dialogues):
        customer, count = f"c{rng.randrange(40)}", rng.randint(2, 6)
        for turn in range(count):
            label = None if turn % 2 else rng.choice(list(SAID))
            text = (
                rng.choice(SAID[label]).format("the bill") if label else f"Order {rng.randrange(10**6)} is on its way."
            )
            row = {"dialogue_id": 100 + dialogue, "turn": turn, "speaker": "Agent" if turn % 2 else "NA"}
            rows.append(row | {"text": text, "label": label, "customer": customer})
    return rows


def csv_of(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def by_dialogue(rows):
    """Pairs of an id and its turns, which have neither the id nor a number."""
    for key, turns in groupby(rows, lambda row: row["dialogue_id"]):
        yield key, [{name: row[name] for name in ("speaker", "text", "label")} for row in turns]


def write_workbook(path, sheets, top=0):
    with Workbook(path) as book:
        book.add_worksheet("Read me").write(0, 0, "Exported chats")
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "Chats of March")
            for number, cells in enumerate([rows[0], *(row.values() for row in rows)], top):
                sheet.write_row(number, 0, list(cells))
    return path


def save(path, content):
    """Text, bytes, or else whatever the format's own library makes of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
    elif path.suffix == ".xlsx":
        write_workbook(path, {"Chats": content}, top=2)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in content))
    else:
        path.write_bytes((csv_of(content) if path.suffix == ".csv" else json.dumps(content, indent=1)).encode())
    return path
