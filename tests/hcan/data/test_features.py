import random

import numpy as np
import pyarrow.parquet as pq
import pytest

from hcan.data.dataset import Dataset
from hcan.data.features import read_features, write_features
from hcan.data.turns import MAX_TURNS
from hcan.errors import UserError
from hcan.metrics import UNLABELLED
from tests.helpers import feature_rows, write_feature_file


def read_rows(tmp_path, rows):
    return Dataset(str(write_feature_file(tmp_path / "f.parquet", rows))).content


def test_rows_arrive_with_their_own_label_and_features(feature_file):
    rows, splits = [row for row in feature_rows() if row["split"] == "dev"], read_features(feature_file).splits
    assert [splits.labels[label] for label in splits.dev.labels] == [row["label"] for row in rows]
    assert splits.dev.features.tolist() == [row["features"] for row in rows]
    assert len(splits.dev.lengths) == 16


def test_written_features_read_back_unchanged(feature_file, tmp_path):
    write_features(read_features(feature_file), tmp_path / "copy.parquet")
    assert read_features(tmp_path / "copy.parquet").data_hash == read_features(feature_file).data_hash


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda row: row,
        lambda row: {name.upper(): value for name, value in row.items()},
        lambda row: row | {"split": row["split"].replace("dev", "validation").title()},
        lambda row: row | {"dialogue_id": float(row["dialogue_id"]), "turn": str(row["turn"])},
        lambda row: row | {"label": f" {row['label'].title()} "} if row["turn"] == 3 else row,
        lambda row: row | {"note": "an extra column", "text": "Hm.", "emotion": "other"},
    ],
)
def test_row_order_and_spelling_make_no_difference(feature_file, tmp_path, rewrite):
    rows = [rewrite(row) for row in feature_rows()]
    random.Random(0).shuffle(rows)
    assert read_rows(tmp_path, rows).data_hash == read_features(feature_file).data_hash


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_turn_without_a_label_is_context(tmp_path, blank):
    rows = feature_rows()
    rows[1]["label"] = blank
    splits = read_rows(tmp_path, rows).splits
    assert (splits.train.labels[1], len(splits.labels)) == (UNLABELLED, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": [0.0] * 5}, "5 features, where 6 are expected"),
        ({"features": None}, "0 features"),
        ({"features": [np.nan] * 6}, "NaN"),
        ({"features": [None] * 6}, "missing"),
        ({"features": [1e300] * 6}, "infinite"),
        ({"split": "holdout"}, "use train, dev or test"),
        ({"speaker": None}, "the speaker is empty"),
        ({"turn": 0}, "already in"),
        ({"turn": 1.5}, "whole number"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    rows = feature_rows()
    rows[2] |= change
    with pytest.raises(UserError, match=rf"f\.parquet, row 3: .*{message}"):
        read_rows(tmp_path, rows)


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda rows: [row for row in rows if row["split"] != "dev"], "dev split has no labelled turn"),
        (lambda rows: [{k: v for k, v in row.items() if k != "speaker"} for row in rows], "recognised as the speaker"),
        (lambda rows: [row | {"features": "1 2"} for row in rows], "list of numbers"),
        (lambda rows: [row | {"label": "calm"} for row in rows], "1 distinct labels"),
        (lambda rows: [row | {"label": row["turn"] - 1} for row in rows], "could be a class or mean none"),
        (lambda rows: rows + [rows[0] | {"turn": 9 + turn} for turn in range(MAX_TURNS)], "the limit is"),
    ],
)
def test_an_unusable_file_is_refused(tmp_path, rewrite, message):
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path, rewrite(feature_rows()))


def test_a_cut_off_file_and_a_later_format_are_refused(feature_file, tmp_path):
    path = tmp_path / "f.parquet"
    path.write_bytes(feature_file.read_bytes()[:-20])
    with pytest.raises(UserError, match="not a readable Parquet file"):
        read_features(path)
    pq.write_table(pq.read_table(feature_file).replace_schema_metadata({"hcan": '{"format": 2}'}), path)
    with pytest.raises(UserError, match="has format 2"):
        read_features(path)
