"""Each host against a plain loop over its paper's equations, one dialogue and one turn at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hcan.batch import Dialogues
from hcan.data.splits import Sizes
from hcan.inference import predict, predict_live
from hcan.model.dropout import Dropout
from hcan.model.loss import batch_loss
from hcan.model.network import HCAN
from tests.helpers import batch_of, make_split, tiny_config

SPEAKERS = [[0, 1, 0], [4], [0, 1, 1, 2, 0, 1, 0, 2], [3, 3, 3, 3], [1, 0], [0, 0, 1, 2, 2]]
SMALL_RNN = {"model.backbone": "dialoguernn", "backbone.emotion_size": 3, "backbone.output_size": 7}
HOSTS = [
    SMALL_RNN,
    SMALL_RNN | {"model.causal": True},
    {"model.backbone": "dagerc"},
    {"model.backbone": "dagerc", "backbone.layers": 3, "backbone.window": 2},
]


def dialoguernn(host, u, speakers):
    def emotions(way, u, speakers):
        g, parties, e = [u.new_zeros(host.width)], {}, [u.new_zeros(host.emotion_size)]
        for u_t, speaker in zip(u, speakers, strict=True):
            q = parties.get(speaker, g[0])
            earlier = torch.stack(g[1:] or g)  # the first turn has no context
            c = (earlier @ way.w_alpha(u_t)).softmax(0) @ earlier
            g.append(host.dropout(way.global_gru(torch.cat([u_t, q]), g[-1])))
            parties[speaker] = host.dropout(way.party_gru(torch.cat([u_t, c]), q))
            e.append(host.dropout(way.emotion_gru(parties[speaker], e[-1])))
        return torch.stack(e[1:])

    forwards, *backwards = host.directions
    ways = [emotions(forwards, u, speakers), *(emotions(it, u.flip(0), speakers[::-1]).flip(0) for it in backwards)]
    e, g = host.dropout(torch.cat(ways, 1)), []
    for t, e_t in enumerate(e):
        seen = e if backwards else e[: t + 1]
        g.append(host.dropout(host.w_l((seen @ host.w_beta(e_t)).softmax(0) @ seen).relu()))
    return torch.stack(g)


def dagerc(host, u, speakers):
    def predecessors(i):
        found, own = [], 0
        while i - len(found) > 0 and own < host.window:
            found.append(j := i - len(found) - 1)
            own += speakers[j] == speakers[i]
        return found

    states = [host.project(u).relu()]
    for layer in host.layers:
        h = []
        for i, below in enumerate(states[-1]):
            m, heard = torch.zeros_like(below), predecessors(i)
            if heard:
                # The paper's W_α also reads the hearer's state. Any weights for that half give the same result.
                w_alpha = torch.cat([layer.w_alpha.weight[0], torch.linspace(-1, 2, len(below))])
                alpha = torch.stack([w_alpha @ torch.cat([h[j], below]) for j in heard]).softmax(0)
                w_r = [layer.w_same if speakers[j] == speakers[i] else layer.w_other for j in heard]
                m = sum(weight * w(h[j]) for weight, w, j in zip(alpha, w_r, heard, strict=True))
            h.append(layer.nodal(below, m) + layer.contextual(m, below))
        states.append(torch.stack(h))
    return host.output(torch.cat([*states, u], 1))


def model_of(changes):
    model = HCAN(Sizes(5, 3), tiny_config({"model.dropout": 0} | changes)).double()
    with torch.no_grad():  # far enough from the start for attention to be uneven, and for ReLUs to be on
        for weight in model.parameters():
            weight += 0.4 * torch.randn_like(weight) + 0.1
    return model


def assert_matches_loop(changes, speakers):
    host, split = model_of(changes).backbone, make_split(speakers)
    batch, u = batch_of(split), torch.tensor(split.features, requires_grad=True)
    loop = {"dialoguernn": dialoguernn, "dagerc": dagerc}[changes["model.backbone"]]
    dialogues = zip(u.split(split.lengths.tolist()), speakers, strict=True)
    expected = torch.cat([loop(host, *dialogue) for dialogue in dialogues])[batch.source_rows]
    batch.features.requires_grad_()
    found, direction = host(batch), torch.randn_like(expected)
    assert_close(found, expected, rtol=1e-9, atol=1e-11)

    def gradients(g, features):
        return torch.autograd.grad(g, [features, *host.parameters()], direction, True, materialize_grads=True)

    by_u, *by_weights = gradients(expected, u)
    for _ in range(2):  # noise at the input goes back through one graph twice
        assert_close(gradients(found, batch.features), (by_u[batch.source_rows], *by_weights), rtol=1e-8, atol=1e-10)
    return by_weights


@pytest.mark.parametrize("changes", HOSTS, ids=str)
def test_outputs_and_gradients_follow_the_equations(changes):
    assert all(gradient.any() for gradient in assert_matches_loop(changes, SPEAKERS))


@given(st.sampled_from(HOSTS), st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=6), min_size=1, max_size=3))
def test_whoever_speaks_when(changes, speakers):
    assert_matches_loop(changes, speakers)


@pytest.mark.parametrize("changes", HOSTS[::2], ids=str)
def test_dropout_stands_where_the_docs_say(changes, monkeypatch):
    monkeypatch.setattr(Dropout, "forward", lambda self, x: x * torch.linspace(0.5, 1.5, x.shape[-1], dtype=x.dtype))
    assert_matches_loop(changes, SPEAKERS)


@pytest.mark.parametrize("changes", HOSTS, ids=str)
def test_a_host_is_called_causal_only_if_it_is(changes):
    model, dialogues = model_of(changes), Dialogues(make_split(SPEAKERS), torch.device("cpu"), torch.float64)
    claimed, model.is_causal = model.is_causal, False
    assert np.allclose(predict([model], dialogues), predict_live([model], dialogues), atol=1e-7) == claimed


@pytest.mark.parametrize("changes", HOSTS[::2], ids=str)
def test_eae_and_both_terms_attach_without_reading_a_value_back_from_the_device(changes):
    config = tiny_config(changes | {"model.ia_heads": 3, "loss.noise_site": "input"})  # 3 divides no size here
    model = HCAN(Sizes(5, 3), config).to("meta")
    batch_loss(model, batch_of(make_split(SPEAKERS), device="meta", dtype=torch.float32), config.loss).total.backward()
    assert {weight.grad.device.type for weight in model.parameters()} == {"meta"}


def test_without_ece_no_backbone_has_context():
    plain, host = (HCAN(Sizes(5, 3), tiny_config({"model.ece": False} | changes)) for changes in ({}, HOSTS[2]))
    assert_close(host.state_dict(), plain.state_dict())
