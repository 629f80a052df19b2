import pytest
import torch
from torch.testing import assert_close

from hcan.data.splits import Sizes
from hcan.metrics import UNLABELLED
from hcan.model.dropout import Dropout
from hcan.model.loss import batch_loss
from hcan.model.network import HCAN
from tests.hcan.model.oracle import oracle
from tests.helpers import batch_of, make_split, tiny_config

SPEAKERS = [[0, 1, 0], [4], [0, 1, 1, 2, 0, 1, 0], [3, 3, 3, 3], [1, 0], [0, 0, 1, 2, 2]]
SWITCHES = [
    {},
    {"model.lstm_layers": 2},
    {"model.lstm_layers": 3},
    {"model.width": 5, "model.ece_heads": 5, "model.ia_heads": 1},  # the size of the features: no projection
    {"model.gaussian": "scores"},
    {"model.gaussian": "none"},
    {"model.causal": True, "model.lstm_layers": 2},
    {"model.ece": False},
    {"model.lstm": False},
    {"model.global_attention": False},
    {"model.eae": False},
    {"model.ece": False, "model.eae": False},
    {"model.intra": False},
    {"model.inter": False},
    {"model.intra": False, "model.gaussian": "scores"},
    {"model.inter": False, "model.gaussian": "none"},
    {"loss.alpha": 0},
    {"loss.beta": 0},
    {"loss.adversarial": False},
]


def gradients(loss, weights):
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values()), materialize_grads=True), strict=True))


def assert_matches_oracle(changes, speakers=SPEAKERS, **oracle_options):
    config = tiny_config({"model.dropout": 0, "loss.alpha": 0.7, "loss.beta": 0.4, "loss.epsilon": 0.6} | changes)
    split = make_split(speakers)
    split.labels[5::4] = UNLABELLED
    model, batch = HCAN(Sizes(5, 3), config).double(), batch_of(split)
    with torch.no_grad():  # away from the identity and the zeros that could hide a transposition
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight)
    weights = dict(model.named_parameters())

    probabilities, terms = oracle(split, weights, config, **oracle_options)
    loss = batch_loss(model, batch, config.loss)
    exact = {"rtol": 1e-8, "atol": 1e-11}
    assert_close(model(batch).final.softmax(1), probabilities[batch.source_rows], **exact)
    assert_close(loss._asdict(), terms, **exact)
    found, expected = (gradients(total, weights) for total in (loss.total, terms["total"]))
    assert_close(found, expected, **exact)
    return found


@pytest.mark.parametrize("site", ["attribution", "input"])
@pytest.mark.parametrize("changes", SWITCHES, ids=str)
def test_outputs_losses_and_gradients_follow_the_equations(changes, site):
    assert_matches_oracle(changes | {"loss.noise_site": site})


def test_every_weight_of_the_full_model_learns():
    assert all(gradient.any() for gradient in assert_matches_oracle({}).values())


@pytest.mark.parametrize("gaussian", ["history", "scores"])
@pytest.mark.parametrize("speakers", [[[0]], [[0], [1]], [[0, 1]], [[2, 2, 2, 2]]], ids=str)
def test_one_turn_and_one_speaker_dialogues(speakers, gaussian):
    assert_matches_oracle({"model.gaussian": gaussian}, speakers)


def test_dropout_stands_where_the_docs_say(monkeypatch):
    def scale_by_column(x):
        return x * torch.linspace(0.5, 1.5, x.shape[-1], dtype=x.dtype)

    monkeypatch.setattr(Dropout, "forward", lambda self, x: scale_by_column(x))
    assert_matches_oracle({"model.lstm_layers": 2}, drop=scale_by_column)
