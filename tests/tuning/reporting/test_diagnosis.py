from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from hcan.console import spread
from tests.helpers import make_split, tiny_config
from tuning.findings import predictions
from tuning.reporting.diagnosis import breakdown, confusion, edge_notices, emotion_shifts
from tuning.space import Choice, Range


def test_a_shift_is_against_the_same_speakers_last_label_in_the_same_dialogue():
    split = replace(make_split([[0, 1, 0, 1, 1, 0], [0, 0]]), labels=np.array([0, 1, 0, -1, 2, 1, 2, 2]))
    assert [np.flatnonzero(turns).tolist() for turns in emotion_shifts(split)] == [[4, 5], [2, 7]]


def test_class_scores_and_confusion_agree_with_scikit_learn(finished):
    study = finished.study
    runs, gold = study.final_runs(study.winner), study.features.splits.test.labels
    predicted = predictions(study, runs)
    by_class = np.array([100 * f1_score(gold, run, average=None) for run in predicted])
    assert [row[2] for row in breakdown(study)[1:4]] == [spread(scores.tolist()) for scores in by_class.T]
    expected = 100 * confusion_matrix(np.tile(gold, len(runs)), predicted.ravel(), normalize="true")
    assert confusion(study, runs) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("key", "dimension", "edge"),
    [
        ("train.lr", Range(low=1e-4, high=0.022, log=True), "upper"),
        ("train.lr", Range(low=1e-4, high=1.0, log=True), None),
        ("train.lr", Range(low=1e-4, high=1.0), "lower"),
        ("model.width", Choice(choice=[8, 4, 16]), "lower"),
        ("model.lstm_layers", Choice(choice=[1, 2, 3]), None),
        ("model.gaussian", Choice(choice=["history", "none", "scores"]), None),
    ],
)
def test_a_winner_on_the_edge_of_its_range_gets_a_notice(key, dimension, edge):
    plan = SimpleNamespace(space=SimpleNamespace(dimensions={key: dimension}))
    notices = edge_notices(SimpleNamespace(winner=tiny_config(), state=SimpleNamespace(plan=plan)))
    assert [f"{edge} edge" in notice for notice in notices] == [True] * bool(edge)
