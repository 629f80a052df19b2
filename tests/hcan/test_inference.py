from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hcan.batch import Dialogues
from hcan.data.splits import Sizes
from hcan.inference import predict, predict_live
from hcan.model.network import HCAN
from tests.helpers import batch_of, make_split, tiny_config

CPU = torch.device("cpu")
SPLIT = make_split([[0, 1, 0], [4], [0, 1, 1, 2, 0, 1, 0], [3, 3, 3, 3]])
LONGEST = slice(4, 11)


def network(changes=None):
    return HCAN(Sizes(5, 3), tiny_config(changes)).eval()


@pytest.mark.parametrize("gaussian", ["history", "scores", "none"])
@pytest.mark.parametrize("causal", [True, False])
def test_later_turns_change_nothing_only_in_a_causal_model(causal, gaussian):
    model = network({"model.causal": causal, "model.lstm_layers": 2, "model.gaussian": gaussian})
    shortened = replace(SPLIT, lengths=np.array([3, 1, 4, 3, 4]))
    whole, start = (predict([model], Dialogues(split, CPU))[4:8] for split in (SPLIT, shortened))
    assert np.allclose(whole, start, atol=1e-6) == causal


def test_a_live_label_is_that_of_the_dialogue_so_far():
    model = network()
    live = predict_live([model], Dialogues(SPLIT, CPU))[LONGEST]
    for length in range(1, 8):
        so_far = replace(SPLIT, lengths=np.array([3, 1, length, 11 - length]))
        np.testing.assert_allclose(live[length - 1], predict([model], Dialogues(so_far, CPU))[3 + length], atol=1e-6)


@pytest.mark.parametrize(
    "changes", [{}, {"model.gaussian": "scores"}, {"model.gaussian": "none"}, {"model.intra": False}]
)
def test_the_effective_weights_give_the_models_own_output(changes):
    model, batch = network(changes).double(), batch_of(SPLIT, [2])
    g, eae = model.backbone(batch), model.eae
    (weights,) = eae.effective_weights(g, batch.layout)
    v_hat = torch.einsum("hij,jhs->ihs", weights, eae.w_v(g).unflatten(1, (eae.heads, -1))).flatten(1)
    assert_close(model.w_d(eae.lam(v_hat)), model(batch).predicted)
    assert weights.any() and not weights.triu().any()
