import os
import pickle
from collections import defaultdict

import numpy as np
import pytest

from hcan.data.cosmic import LABELS
from hcan.data.dataset import Dataset
from hcan.errors import UserError
from tests.chats import save

IDS = {"MELD": [0, 1, 2], "EmoryNLP": ["1_1_1", "1_1_2", "2_1_1"], "IEMOCAP": ["Ses01F_a", "Ses02F_a", "Ses05F_a"]}


def cosmic(corpus, ids, features=True):
    """One dialogue a split, whose turns have each label in order."""
    count, rng = len(LABELS[corpus]), np.random.default_rng(0)
    voices = ["M", "F"] if corpus == "IEMOCAP" else [list(row) for row in np.eye(9, dtype=np.int32)[:2]]
    speakers, labels = (
        {key: [values[n % len(values)] for n in range(count)] for key in ids} for values in (voices, range(9))
    )
    layers = [{key: list(rng.normal(size=(count, 4)).astype(np.float32)) for key in ids} for _ in range(4 * features)]
    sentences = {key: [f"It\x92s turn {n} of {key}" for n in range(count)] for key in ids}
    return [speakers, labels, *[labels] * (corpus == "MELD"), *layers, sentences, ids[:1], set(ids[2:]), ids[1:2]]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("corpus", LABELS)
def test_features_labels_and_splits_are_cosmics(tmp_path, corpus, protocol):
    parts = cosmic(corpus, IDS[corpus])
    features = Dataset(str(save(tmp_path / "f.pkl", pickle.dumps(parts, protocol)))).content
    test = features.turns.rows_of("test")
    assert tuple(features.turns.label[test]) == LABELS[corpus]
    assert features.splits.test.speakers[:3].tolist() in ([0, 1, 0], [1, 0, 1])
    np.testing.assert_allclose(features.vectors[test], np.mean([it[IDS[corpus][2]] for it in parts[-8:-4]], 0), 1e-6)


class Payload:
    def __init__(self, call, *arguments):
        self.reduced = call, arguments

    def __reduce__(self):
        return self.reduced


def test_a_pickle_runs_nothing(tmp_path):
    for content in Payload(os.mkdir, str(tmp_path / "ran")), Payload(np.load, "x"), np.array([None]):
        with pytest.raises(UserError, match=r"only data are read|not numbers"):
            _ = Dataset(str(save(tmp_path / "f.pkl", pickle.dumps(content)))).content
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("parts", [cosmic("EmoryNLP", ["tr_c0", "va_c0", "te_c0"]), {"a": 1}, [[]] * 8])
def test_another_pickle_is_not_given_labels_by_guess(tmp_path, parts):
    with pytest.raises(UserError, match="not one of COSMIC's pickles"):
        _ = Dataset(str(save(tmp_path / "f.pkl", pickle.dumps(parts)))).content


def dialogues(corpus):
    """Speakers by their order of appearance, since the pickles have no names."""
    found, turns = defaultdict(list), corpus.turns
    for key, rows in turns.dialogues.items():
        cast = list(dict.fromkeys(turns.speaker[row] for row in rows))
        found[key] = [(cast.index(turns.speaker[row]), turns.label[row].lower(), corpus.texts[row]) for row in rows]
    return found


@pytest.mark.parametrize("name", ["meld", "emorynlp"])
def test_the_real_pickles_hold_what_the_csv_files_do(real_data, name):
    pickled, official = Dataset(str(real_data / name / f"{name}.pkl")), Dataset(name, real_data)
    assert (
        dialogues(pickled.content) == dialogues(official.content) == dialogues(Dataset(str(real_data / name)).content)
    )
    assert pickled.kind == name


def test_iemocaps_release_gives_six_classes_in_the_order_spoken(tmp_path):
    names = "Ses01F_impro01", "Ses02F_impro02", "Ses03F_impro02", "Ses04M_impro01", "Ses05F_impro01"
    for number, name in enumerate(names, 1):
        folder = tmp_path / f"iemocap/IEMOCAP_full_release/Session{number}/dialog"
        turns = [
            ("F000", 2.5, "neu"),
            ("F001", 10.25, "exc"),
            ("M000", 9.5, "fru"),
            ("M001", 12, "xxx"),
            ("M002", 15, "sur"),
        ]
        verdicts = (
            f"[{at:.4f} - 99.0000]\t{name}_{turn}\t{label}\t[2.5, 2.5, 2.5]\nC-E1:\tNeutral;\t()\n"
            for turn, at, label in turns
        )
        lines = (
            f"{name}_{turn} [{at:08.4f}-099.0000]: Line {turn} of {number}.\r\nM: Hm.\r\n" for turn, at, _ in turns
        )
        save(
            folder / f"EmoEvaluation/{name}.txt",
            "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n" + "\n".join(verdicts),
        )
        save(folder / f"transcriptions/{name}.txt", "".join(lines))
    corpus = Dataset("iemocap", tmp_path).content
    assert [key[0] for key in corpus.turns.dialogues] == ["train"] * 3 + ["dev", "test"]
    assert dialogues(corpus)["dev", "Ses02F_impro02"] == [
        (0, "neutral", "Line F000 of 2."),
        (1, "frustrated", "Line M000 of 2."),
        (0, "excited", "Line F001 of 2."),
    ]
    with pytest.raises(UserError, match="licensed to each user"):
        _ = Dataset("iemocap", tmp_path / "elsewhere").content
