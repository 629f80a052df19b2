import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from hcan.errors import UserError
from hcan.metrics import UNLABELLED, Metric

LABELS = ["a", "b", "neutral", "d"]
REFERENCE = {
    "weighted": {"average": "weighted"},
    "macro": {"average": "macro"},
    "micro-without:neutral": {"average": "micro", "labels": [0, 1, 3]},
}


@pytest.mark.parametrize("name", REFERENCE)
@given(st.lists(st.tuples(st.integers(UNLABELLED, 3), st.integers(0, 3)), max_size=30))
def test_scores_agree_with_scikit_learn(name, pairs):
    gold, predicted = np.array([(2, 2), *pairs]).T
    scored = gold != UNLABELLED
    expected = 100 * f1_score(gold[scored], predicted[scored], zero_division=0, **REFERENCE[name])
    assert Metric(name, LABELS)(gold, predicted) == pytest.approx(expected)


def test_leaving_out_an_unknown_class_is_refused():
    with pytest.raises(UserError, match="Did you mean neutral"):
        Metric("micro-without:nuetral", LABELS)
