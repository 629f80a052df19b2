from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import PackedSequence
from torch.testing import assert_close

from hcan.data.splits import Sizes
from hcan.model.dropout import Dropout
from hcan.model.loss import batch_loss
from hcan.model.lstm import run_lstm
from hcan.model.network import HCAN
from tests.helpers import batch_of, make_split, tiny_config

dialogues = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=9), min_size=1, max_size=7)
gaussians = st.sampled_from(["history", "scores", "none"])


def logits(split, gaussian, chosen=None):
    model = HCAN(Sizes(5, 3), tiny_config({"model.gaussian": gaussian, "model.lstm_layers": 2})).double().eval()
    batch = batch_of(split, chosen)
    return model(batch).final[np.argsort(batch.source_rows)]


@given(dialogues, gaussians)
def test_a_prediction_does_not_depend_on_batch_mates(speakers, gaussian):
    split = make_split(speakers)
    alone = torch.cat([logits(split, gaussian, [index]) for index in range(len(speakers))])
    assert_close(logits(split, gaussian), alone)


@given(dialogues, gaussians, st.permutations([0, 7, 21, 300]))
def test_a_prediction_does_not_depend_on_what_speakers_are_called(speakers, gaussian, names):
    split = make_split(speakers)
    assert_close(logits(replace(split, speakers=np.array(names)[split.speakers]), gaussian), logits(split, gaussian))


def test_a_prediction_depends_on_who_speaks():
    one, other = (logits(make_split([speakers]), "history") for speakers in ([0, 1, 0, 1], [0, 1, 1, 1]))
    assert not torch.allclose(one, other)


@given(dialogues)
def test_the_cpu_recurrence_is_the_stock_lstm_that_a_gpu_runs(speakers):
    batch, lstm = batch_of(make_split(speakers)), nn.LSTM(5, 3, bidirectional=True).double()
    stock = lstm(PackedSequence(batch.features, torch.tensor(batch.layout.step_sizes)))[0].data
    assert_close(run_lstm(lstm, batch.features, batch.layout), stock)


@pytest.mark.parametrize("site", ["attribution", "input"])
@pytest.mark.parametrize("gaussian", ["history", "scores"])
def test_a_step_stays_on_its_device_and_reads_no_value_back(site, gaussian):
    config = tiny_config({"loss.noise_site": site, "model.gaussian": gaussian, "model.lstm_layers": 2})
    model = HCAN(Sizes(5, 3), config).to("meta")  # meta tensors have no values, so a read would raise
    batch = batch_of(make_split([[0, 1, 0, 1], [0, 1]]), device="meta", dtype=torch.float32)
    batch_loss(model, batch, config.loss).total.backward()
    assert {weight.grad.device.type for weight in model.parameters()} == {"meta"}


@pytest.mark.parametrize("switch", ["model.eae", "model.global_attention", "model.lstm"])
def test_variants_start_from_the_same_weights_where_they_share_a_part(switch):
    full, variant = (HCAN(Sizes(5, 3), tiny_config(changes), seed=3).state_dict() for changes in ({}, {switch: False}))
    shared = [name for name in variant if variant[name].shape == full[name].shape]
    assert "w_d.weight" in shared
    assert all(torch.equal(full[name], variant[name]) for name in shared)
    assert not torch.equal(full["w_d.weight"], HCAN(Sizes(5, 3), tiny_config(), seed=4).w_d.weight)


def test_initial_values_are_the_documented_ones():
    history, scores = (HCAN(Sizes(5, 3), tiny_config({"model.gaussian": it})) for it in ("history", "scores"))
    assert torch.equal(history.w_o.weight, torch.eye(3))
    assert not history.w_o.bias.any()
    assert (history.eae.mu.item(), history.eae.log_sigma.exp().item()) == (1, 1)
    assert scores.eae.log_sigma.exp().item() == pytest.approx(3)


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.9])
def test_dropout_drops_its_rate_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    output = Dropout(rate)(torch.ones(100_001, 4))
    dropped = (output == 0).double()
    assert_close(dropped.mean(0), torch.full((4,), rate).double(), atol=0.005, rtol=0)
    assert_close(dropped.T.corrcoef(), torch.eye(4).double(), atol=0.015, rtol=0)
    assert output.mean().item() == pytest.approx(1, abs=0.02)
    assert Dropout(rate).eval()(output) is output
