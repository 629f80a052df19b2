import csv
import io
import json
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import classification_report

import hcan
from hcan.data.columns import Reading
from hcan.data.dataset import Dataset
from hcan.data.features import read_features
from hcan.data.sources import read_tables
from hcan.data.writing import WRITERS
from hcan.errors import UserError
from hcan.explain import as_picture, explain
from tests.chats import chat_rows, save
from tests.helpers import feature_rows, run, run_json

HOSTILE = '=HYPERLINK("x") <script>$x$</script> 怒'
NEW = [
    {"Chat ID": "b", "Turn": 2, "Role": "agent", "Message": HOSTILE, "zip": "007"},
    {"Chat ID": "a", "Turn": 1, "Role": "customer", "Message": "I am furious about the bill", "zip": "-5"},
    {"Chat ID": "b", "Turn": 1, "Role": "customer", "Message": "What wonderful news", "zip": ""},
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, make_encoder):
    """A model that has moved away from its data, its cache and the encoder that it began with."""
    folder, encoder = tmp_path_factory.mktemp("trained"), make_encoder()
    save(folder / "chats.csv", chat_rows(120))
    options = "--dataset chats.csv --group-by customer --set model.width=8 --set train.epochs=4 --save model"
    answer = run_json(
        "hcan.train", *options.split(), "--encoder", encoder, cwd=folder, env={"HCAN_CACHE_DIR": str(folder / "cache")}
    )
    shutil.move(folder / "model", folder / "moved")
    shutil.rmtree(encoder)
    shutil.rmtree(folder / "cache")
    return SimpleNamespace(folder=folder, answer=answer, model=hcan.load(folder / "moved"))


def test_the_test_split_gets_the_logged_score_and_each_class_its_own(trained):
    options = "moved chats.csv --split test --group-by customer"
    answer = run_json("hcan.predict", *options.split(), cwd=trained.folder, env={"HF_HUB_OFFLINE": "1"})
    scores, rows = answer["scores"]["test"], [row for row in answer["predictions"] if row["label"]]
    assert scores["f1"] == trained.answer["test_f1"]
    gold, ours = ([row[name] for row in rows] for name in ("label", "predicted_label"))
    expected = classification_report(gold, ours, output_dict=True, zero_division=0)
    for label, found in scores["classes"].items():
        theirs = expected[label]
        assert list(found.values()) == pytest.approx(
            [100 * theirs[key] for key in ("precision", "recall", "f1-score")] + [theirs["support"]]
        )


def test_a_saved_model_reads_context_as_it_did_in_training(make_encoder, tmp_path, empty_cache):
    options = "--dataset demo --set encoder.context=38 --set model.width=8 --set train.epochs=1 --save model"
    run("hcan.train", *options.split(), "--encoder", make_encoder(), cwd=tmp_path)
    (cached,) = empty_cache.glob("features/*/features.parquet")
    features = hcan.load(tmp_path / "model").features_of(Dataset("demo").conversations)
    np.testing.assert_allclose(features.vectors, read_features(cached).vectors, atol=5e-3)
    assert "names as words" in (tmp_path / "model/README.md").read_text()


def test_the_card_has_both_test_scores_and_the_folder_no_pickle(trained):
    folder = trained.folder / "moved"
    description, card = json.loads((folder / "model.json").read_bytes()), (folder / "README.md").read_text()
    assert f"with only the turns so far | {description['live_test_f1']:.2f}" in card
    assert f"whole dialogues | {trained.answer['test_f1']:.2f}" in card
    assert description["data_hash"] in card
    assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".yaml", ".md", ".safetensors"}
    test = Dataset(str(trained.folder / "chats.csv"), reading=Reading(group_by="customer")).conversations
    assert trained.model.label(test, live=True).scores()["test"]["f1"] == description["live_test_f1"]


def test_new_chats_keep_their_rows_and_columns_through_every_interface(trained, tmp_path):
    path = save(tmp_path / "new.csv", NEW)
    printed = list(csv.DictReader(io.StringIO(run("hcan.predict", "moved", path, cwd=trained.folder).stdout)))
    assert [row["zip"] for row in printed] == ["007", "-5", ""]
    assert printed[0]["Message"] == f"'{HOSTILE}"
    for data in NEW, pd.DataFrame(NEW), path:
        rows = trained.model.predict(data)
        assert [row["Message"] for row in rows] == [row["Message"] for row in NEW]
        assert [row["p_glad"] for row in rows] == [float(row["p_glad"]) for row in printed]
    in_order = trained.model.predict([{"speaker": row["Role"], "text": row["Message"]} for row in (NEW[2], NEW[0])])
    assert [row["p_glad"] for row in in_order] == pytest.approx([rows[2]["p_glad"], rows[0]["p_glad"]], abs=1e-4)
    assert all(sum(row[f"p_{label}"] for label in trained.model.labels) == pytest.approx(1, abs=1e-5) for row in rows)


@pytest.mark.parametrize("suffix", WRITERS)
def test_what_is_written_reads_back_and_stays_text(tmp_path, suffix):
    columns = {"dialogue_id": ["a", "b"], "text": [HOSTILE, "{=1+1}"], "p": [0.25, 1.5]}
    (table,) = read_tables(save(tmp_path / f"out{suffix}", WRITERS[suffix](columns)), Reading())
    assert table.columns[1] == ["'" * (suffix in (".csv", ".tsv")) + HOSTILE, "{=1+1}"]
    assert list(map(float, table.columns[2])) == columns["p"]


def test_a_label_that_the_model_lacks_counts_as_missed(trained, tmp_path):
    rows = [row | {"emotion": label} for row, label in zip(NEW, ["bored", "GLAD", None], strict=True)]
    found = trained.model.label(Dataset(str(save(tmp_path / "a.json", rows))).reader().read()).scores()["all"]
    assert (found["unknown_labels"], found["classes"]["glad"]["turns"]) == (["bored"], 1)


def test_an_explanation_comes_as_data_and_as_a_picture(trained, tmp_path):
    rows = [row | {"text": HOSTILE} if row["turn"] == 1 else row for row in chat_rows(3)]
    longest = max(rows, key=lambda row: row["turn"])["dialogue_id"]
    path = save(tmp_path / "new.json", rows)
    answer = run_json("hcan.predict", trained.folder / "moved", path, "--explain", longest, cwd=tmp_path)
    turns, labelled = answer["turns"], [row for row in trained.model.predict(rows) if row["dialogue_id"] == longest]
    assert [turn["recognised"]["label"] for turn in turns] == [row["predicted_label"] for row in labelled]
    assert [turn["from_history"] is None for turn in turns[:3]] == [True, True, False]  # eq. 7 as printed
    assert (turns[2]["own_weight"], turns[2]["others_weight"]) == (turns[2]["weights"][0], 0)
    assert any(HOSTILE in text for text in ElementTree.parse(tmp_path / answer["picture"]).getroot().itertext())

    one = Dataset(str(path)).reader().read()
    assert (
        as_picture(explain(trained.model, one.only([("test", str(longest))])))
        == (tmp_path / answer["picture"]).read_bytes()
    )


def test_a_model_of_ready_features_says_that_it_needs_them(feature_file, tmp_path):
    options = "--set model.width=8 --set train.epochs=2 --set model.causal=true --save model"
    logged = run_json("hcan.train", "--dataset", feature_file, *options.split(), cwd=tmp_path)["test_f1"]
    assert (
        "turns labelled: out.xlsx"
        in run("hcan.predict", "model", feature_file, "--to", "out.xlsx", "--live", cwd=tmp_path).stdout
    )
    model = hcan.load(tmp_path / "model")
    assert model.label(Dataset(str(feature_file)).conversations, live=True).scores()["test"]["f1"] == logged
    with pytest.raises(UserError, match=r"trained on ready features.*6 numbers a turn"):
        model.predict(NEW)
    with pytest.raises(UserError, match="takes 6 features a turn, and these data have 2"):
        model.predict([row | {"features": [1, 2]} for row in feature_rows()])
    (tmp_path / "model/weights.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="is damaged"):
        hcan.load(tmp_path / "model")
