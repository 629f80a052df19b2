import json
import random
from collections import defaultdict
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from hcan.data import sources
from hcan.data.columns import Reading
from hcan.data.conversations import Reader
from hcan.data.dataset import Dataset
from hcan.data.splitting import split_of
from hcan.data.turns import plain_text
from hcan.errors import UserError
from tests.chats import by_dialogue, chat_rows, csv_of, save, write_workbook
from tests.helpers import feature_rows

ROWS = chat_rows()
CLEAN = csv_of(ROWS)
SPLIT = [row | {"split": split_of(str(row["dialogue_id"]))} for row in ROWS]
NESTED = [{"id": key, "turns": turns} for key, turns in by_dialogue(ROWS)]
SIDE_BY_SIDE = [
    {"id": key} | {name: [it[name] for it in turns] for name in turns[0]} for key, turns in by_dialogue(ROWS)
]


def read(path, content=None, **reading):
    return Dataset(str(path if content is None else save(path, content)), reading=Reading(**reading)).content


def without(rows, *names):
    return [{name: cell for name, cell in row.items() if name not in names} for row in rows]


def part(split):
    return without([row for row in SPLIT if row["split"] == split], "split")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(tmp_path_factory.mktemp("clean") / "chats.csv", CLEAN)


def test_every_cell_arrives_as_it_was_written(clean):
    found = zip(*clean.turns.columns().values(), clean.texts, strict=True)
    names = "split", "dialogue_id", "turn", "speaker", "label", "text"
    assert {(split, int(key), *rest) for split, key, *rest in found} == {tuple(map(row.get, names)) for row in SPLIT}


FORMS = {
    "semicolons.csv": csv_of(ROWS, delimiter=";"),
    "tabs.tsv": csv_of(ROWS, delimiter="\t"),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": csv_of(ROWS, delimiter=";").replace("\n", "\r\n").encode("cp1252"),
    "unicode text.txt": csv_of(ROWS, delimiter="\t").encode("utf-16"),
    "title.csv": 'Support chats, "March\nexported; by us\n\n' + CLEAN,
    "sep.csv": "sep=;\n" + csv_of(ROWS, delimiter=";"),
    "blank rows.csv": csv_of(ROWS, lineterminator="\r\n").replace("\r\n", "\n\n,,,,,\n"),
    "joined.csv": csv_of(ROWS[:50]).encode("utf-8-sig")
    + csv_of(ROWS[50:]).replace("speaker", "Speaker").encode("utf-8-sig"),
    "with a topic.json": [record | {"session": "am", "label": "resolved"} for record in NESTED],
    "wrapped lists.json": {"version": 2, "data": SIDE_BY_SIDE},
    "spaces.csv": [
        {f" {name.upper()} ": f" {cell} " if cell is not None else " " for name, cell in row.items()} for row in ROWS
    ],
    "case.csv": [row | {"label": (row["label"] or "").title(), "speaker": row["speaker"].lower()} for row in ROWS[:9]]
    + ROWS[9:],
    "names.csv": CLEAN.replace("dialogue_id,turn,speaker,text,label", "Conversation ID,TurnIndex,Role,Message,Emotion"),
    "pandas.csv": [{"": n} | row | {"dialogue_id": float(row["dialogue_id"])} for n, row in enumerate(ROWS)],
    "shuffled.csv": random.Random(0).sample(ROWS, len(ROWS)),
    "unnumbered.csv": without(sorted(ROWS, key=lambda row: row["turn"]), "turn"),
    "split.csv": SPLIT,
    "book.xlsx": ROWS,
    "rows.json": ROWS,
    "rows.jsonl": ROWS,
    "rows.parquet": ROWS,
    "nested.json": NESTED,
    "nested.jsonl": NESTED,
    "nested.parquet": NESTED,
    "wrapped.json": {"version": 2, "data": NESTED},
    "by id.json": dict(by_dialogue(ROWS)),
    "by split.json": {name: part(name[:5].replace("valid", "dev")) for name in ("train", "validation", "test")},
    "lists.jsonl": SIDE_BY_SIDE,
    "lists.parquet": SIDE_BY_SIDE,
}


@pytest.mark.parametrize("name", FORMS)
def test_any_form_of_a_file_gives_the_same_data(tmp_path, clean, name):
    assert read(tmp_path / name, FORMS[name]) == clean


def test_a_folder_or_a_workbook_may_have_a_part_for_each_split(tmp_path, clean):
    for name, split in {"chats_train.csv": "train", "Valid.xlsx": "dev", "test.jsonl": "test"}.items():
        save(tmp_path / "chats" / name, part(split))
    save(tmp_path / "chats/README.txt", "About these chats")
    assert read(tmp_path / "chats") == clean
    assert read(write_workbook(tmp_path / "b.xlsx", {name: part(name) for name in ("train", "dev", "test")})) == clean
    save(tmp_path / "chats/train_old.csv", part("train"))
    with pytest.raises(UserError, match=r"train split could be chats_train\.csv or train_old\.csv"):
        read(tmp_path / "chats")


def test_options_name_the_columns_and_what_means_no_label(tmp_path, clean):
    odd = [row | {"label": row["label"] or "NA", "turn": f"2026-03-01 10:0{row['turn']}"} for row in ROWS[::-1]]
    text = csv_of(odd).replace("dialogue_id,turn,speaker,text,label", "Vorgang,Zeit,Wer,Inhalt,Stimmung")
    columns = {"dialogue": "vorgang", "turn": "zeit", "speaker": "wer", "text": "inhalt", "label": "stimmung"}
    assert read(tmp_path / "de.csv", text, columns=columns, no_label=["na"]) == clean


def test_speakers_alternate_only_when_asked(tmp_path, clean):
    found = read(tmp_path / "chats.csv", without(ROWS[::-1], "speaker"), speakers="alternate")
    assert found.turns.speaker == [{"NA": "A", "Agent": "B"}[name] for name in clean.turns.speaker]


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('\n\t",;'), max_size=30),
    st.sampled_from(",;\t"),
)
def test_an_utterance_is_read_exactly_or_refused(tmp_path_factory, text, delimiter):
    rows = [ROWS[0] | {"text": text}, *ROWS[1:4]]
    path = save(tmp_path_factory.getbasetemp() / "one.csv", csv_of(rows, delimiter=delimiter))
    try:
        found = Reader(sources.read_tables(path, Reading()), Reading(), "one").read().content
    except UserError as error:
        assert "look like whole rows" in str(error)
    else:
        assert found.texts == [plain_text(row["text"]) for row in rows]


def splits_by(name, corpus, rows):
    split, found = dict(zip(corpus.turns.dialogue_id, corpus.turns.split, strict=True)), defaultdict(set)
    for row in rows:
        found[row[name]].add(split[str(row["dialogue_id"])])
    return found


@pytest.mark.parametrize("group_by", [None, "customer"])
def test_a_larger_file_moves_no_dialogue(tmp_path, group_by):
    larger, name = chat_rows(400), group_by or "dialogue_id"
    before, after = (
        splits_by(name, read(tmp_path / "c.csv", it[::-1], group_by=group_by), it) for it in (ROWS, larger)
    )
    assert before.items() <= after.items()
    assert {len(splits) for splits in after.values()} == {1}


def test_the_split_by_hash_never_changes():
    assert "".join(split_of(str(key))[:2] for key in range(20)) == "trtrtrtetrtrtrdetrtrtrtrtrtrtrtrtrtrdetr"
    assert [
        sum(split_of(str(key)) == split for key in range(5000)) / 5000 for split in ("dev", "test")
    ] == pytest.approx([0.1, 0.1], abs=0.015)


def test_copies_of_a_dialogue_are_split_together(tmp_path):
    long = next(turns for _, turns in by_dialogue(ROWS) if len(turns) > 2)
    turns = read(tmp_path / "c.json", NESTED + [{"id": f"copy {n}", "turns": long} for n in range(30)]).turns
    assert len({split for split, key in turns.dialogues if key.startswith("copy")}) == 1


@pytest.mark.parametrize("dropped", [(), ("turn",)])
def test_ids_may_restart_in_each_split(tmp_path, dropped):
    rows = [
        turn | {"split": split, "dialogue_id": number, "turn": position}
        for split in ("train", "dev", "test")
        for number, (_, turns) in enumerate(by_dialogue(part(split)))
        for position, turn in enumerate(turns)
    ]
    assert len(read(tmp_path / "c.csv", without(rows, *dropped)).turns.dialogues) == 60


TORN = [row | {"split": ["train", "test", "train", "dev"][number % 4]} for number, row in enumerate(ROWS)]
LONGEST = max(by_dialogue(part("train")), key=lambda pair: len(pair[1]))[0]
COPY = [row | {"split": "test", "dialogue_id": 9} for row in ROWS if row["dialogue_id"] == LONGEST]
STRAY_QUOTES = 'dialogue_id\tspeaker\ttext\tlabel\n1\tA\t"Well\tglad\n1\tB\tA screen of 27"\tcalm\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", TORN, r"line \d+: dialogue \d+ is in dev, and also in train"),
        ("a.csv", without(TORN, "turn"), r"line \d+: dialogue \d+ is in dev, and also in train"),
        (
            "a.jsonl",
            SPLIT + COPY,
            rf"line {len(SPLIT) + 1}: dialogue 9 in test is the same as dialogue {LONGEST} in train",
        ),
        ("a.csv", [row for row in SPLIT if row["split"] != "dev"], "the dev split has no labelled turn"),
        ("a.csv", ROWS[:5], "some 50 dialogues"),
        ("a.csv", without(ROWS, "speaker"), "--speakers alternate"),
        ("a.csv", without(ROWS, "label"), "no column is recognised as the label"),
        ("a.csv", [row | {"Emotion": "x"} for row in ROWS], "the label could be in label or Emotion"),
        (
            "a.csv",
            [ROWS[0] | {"label": "NA", "text": "x"}, *ROWS[1:]],
            "line 2: the label NA could be a class or mean none",
        ),
        ("a.xlsx", [ROWS[0], ROWS[1] | {"dialogue_id": None}], "sheet Chats, row 5: the dialogue id is empty"),
        ("a.csv", "dialogue_id,speaker,text,label\n1,A,Well, no,glad\n", "line 2: 5 fields, where the header has 4"),
        ("a.csv", "dialogue_id,speaker,label,text,\n1,A,glad,Well, no\n", "line 2: 5 fields"),
        ("a.csv", 'chat,speaker,text,label\n1,A,"Hi,a\n\n2,A,5",b\n', "line 2: broken CSV"),
        ("a.csv", CLEAN.encode() + "9,0,A,café,glad,c1\n".encode("cp1252"), r"line \d+: it is not utf-8"),
        ("a.csv", [row | {"dialogue_id": "1.23457E+15"} for row in ROWS], "line 2: a spreadsheet has rounded the id"),
        ("a.json", [*ROWS[:3], *without(ROWS[3:], "text")], "record 4: the text is missing"),
        ("a.tsv", STRAY_QUOTES, "line 2: broken CSV: a quote opens here and closes on line 3"),
        ("a.jsonl", '{"text": "a"}\n{"text": }\n', "line 2: not valid JSON"),
        ("a.json", [{"id": 1, "text": ["a", "b"], "label": ["x"]}], "record 1: label has 1 entries for 2 turns"),
        ("a.json", [row | {"label": ["a", "b"]} for row in ROWS], "record 1: label must be a single value"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        ("a.xlsx", CLEAN, "not a readable workbook"),
        ("a.docx", CLEAN, "does not say what it is"),
        ("a.csv", "", "has no rows"),
        (
            "a.json",
            [row | {"features": row["features"][: 6 - (row["turn"] == 3)]} for row in feature_rows()],
            "5 features",
        ),
        ("a.csv", [row | {"features": "[NaN, 1]"} for row in feature_rows()], "line 2: a feature is missing, NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UserError, match=rf"{name}.*{message}"):
        read(tmp_path / name, content)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(1_100_000_000)
    with pytest.raises(UserError, match=r"1,100 MB, and the limit for \.csv is 1,000 MB"):
        read(tmp_path / "huge.csv")


def test_dag_ercs_feature_files(tmp_path, feature_file):
    for split in "train", "dev", "test":
        dialogues = defaultdict(list)
        for row in (row for row in feature_rows() if row["split"] == split):
            dialogues[row["dialogue_id"]].append(
                {"text": "Hm.", "speaker": row["speaker"], "label": row["label"], "cls": row["features"]}
            )
        save(tmp_path / f"{split}_data_roberta.json.feature", list(dialogues.values()))
    save(tmp_path / "label_vocab.pkl", b"unread")
    assert read(tmp_path).data_hash == read(feature_file).data_hash


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with Workbook(tmp_path / "merged.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["speaker", "text", "chat", "label"])
        sheet.write_column(1, 0, ["A", "B"])
        sheet.write_column(1, 1, ["Hi", "Ho"])
        sheet.merge_range(1, 2, 2, 2, "7")
        sheet.merge_range(1, 3, 2, 3, "glad")
    turns = Dataset(str(tmp_path / "merged.xlsx")).reader().read().content.turns
    assert (turns.dialogue_id, turns.label) == (["7", "7"], ["glad", "glad"])


@pytest.mark.parametrize(
    ("encoding", "said"), [("cp1251", "Спасибо большое, я очень рад"), ("cp1250", "Dziękuję, życzę")]
)
def test_another_code_page_has_to_be_named(tmp_path, encoding, said):
    content = csv_of(
        [{**row, "text": f"{n}" if n else said, "label": "ab"[n % 2]} for n, row in enumerate(ROWS)]
    ).encode(encoding)
    with pytest.raises(UserError, match=r"line 2: it is not Unicode.*--encoding"):
        read(tmp_path / "a.csv", content)
    assert said in read(tmp_path / "a.csv", encoding=encoding).texts


def test_rows_dealt_out_to_files_at_random_are_a_leak_even_without_turn_numbers(tmp_path):
    rng = random.Random(0)
    rows = [
        ROWS[0]
        | {
            "dialogue_id": n // 30,
            "text": str(n),
            "label": "ab"[n % 2],
            "split": rng.choice(["train"] * 8 + ["dev", "test"]),
        }
        for n in range(3000)
    ]
    for split in "train", "dev", "test":
        save(tmp_path / f"{split}.csv", without([row for row in rows if row["split"] == split], "turn", "split"))
    with pytest.raises(UserError, match="is in dev, and also in train"):
        read(tmp_path)


def test_turns_may_be_numbered_through_a_file_whose_ids_restart(tmp_path):
    rows = [row | {"turn": number} for number, row in enumerate(feature_rows())]
    assert len(read(tmp_path / "f.parquet", rows).turns.dialogues) == 24 + 16 + 12


def test_nested_records_take_column_names_and_features(tmp_path, clean, feature_file):
    text = json.dumps(NESTED).replace('"text"', '"value"').replace('"id"', '"key"')
    assert read(tmp_path / "a.json", text, columns={"text": "value", "dialogue": "key"}) == clean
    records = [
        {"split": split, "id": key} | {name: [row[name] for row in turns] for name in ("speaker", "label", "features")}
        for (split, key), rows in groupby(feature_rows(), lambda row: (row["split"], row["dialogue_id"]))
        for turns in [list(rows)]
    ]
    assert read(tmp_path / "a.parquet", records).data_hash == read(feature_file).data_hash


def test_a_cell_of_several_lines_may_hold_many_commas(tmp_path):
    said = "Hi Bo, sorry,\nI tried red, green, and blue"
    path = save(tmp_path / "a.csv", [{"chat": 1, "speaker": "A", "text": said, "label": "glad"}])
    assert Dataset(str(path)).reader().read().content.texts == [said]
