import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hcan.config import Config
from hcan.data.splits import Splits
from hcan.memory import training_bytes
from hcan.model.loss import batch_loss
from hcan.model.network import HCAN
from tests.helpers import LABELS, batch_of, make_split, tiny_config, train

pytestmark = pytest.mark.gpu

SPLIT = make_split([np.arange(length) % 3 for length in (1, 2, 3, 5, 9, 9, 14, 21, 4, 7)])
SPLITS = Splits(LABELS, SPLIT, SPLIT, SPLIT)
MODELS = pytest.mark.parametrize(
    "changes",
    [
        {"model.lstm_layers": 2},
        {"model.width": 32, "model.gaussian": "scores", "loss.noise_site": "input"},
        {"model.causal": True},
        {"model.backbone": "dialoguernn"},
        {"model.backbone": "dagerc", "loss.noise_site": "input"},
    ],
    ids=["default", "input noise", "causal", "dialoguernn", "dagerc"],
)


@MODELS
def test_the_loss_and_its_gradients_are_those_of_a_cpu_in_float64(gpu, changes):
    config = tiny_config(changes | {"model.dropout": 0})

    def computed(device, dtype):
        model = HCAN(SPLITS.sizes, config).to(device, dtype)
        loss = batch_loss(model, batch_of(SPLIT, device=device, dtype=dtype), config.loss)
        return *loss, *torch.autograd.grad(loss.total, list(model.parameters()), materialize_grads=True)

    ours, exact = computed(gpu, torch.float32), computed("cpu", torch.float64)
    assert_close(ours, exact, check_device=False, check_dtype=False, atol=1e-5, rtol=1e-4)


@MODELS
def test_a_seed_repeats_exactly(gpu, changes):
    first, again, other = (train(tiny_config(changes), SPLITS, seed, device=gpu).outputs for seed in (0, 0, 1))
    assert first.weights == again.weights != other.weights


@pytest.mark.parametrize(
    ("changes", "lengths"),
    [
        ({"model.width": 1024, "model.lstm_layers": 2}, range(1, 33)),
        ({"model.width": 256, "model.lstm_layers": 3, "loss.noise_site": "input"}, range(78, 110)),
        ({"model.width": 64, "model.ia_heads": 8}, [1000, 5, 5, 5]),
    ],
    ids=["weights", "activations", "attention"],
)
def test_the_estimate_covers_what_training_allocates(gpu, changes, lengths):
    split = make_split([np.arange(length) % 2 for length in lengths], feature_size=1024)
    splits, config = Splits(LABELS, split, split, None), Config().updated(changes | {"train.epochs": 2}, "test")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    train(config, splits, final=False, device=gpu)
    peak = torch.cuda.max_memory_allocated() - before
    assert peak <= training_bytes(config, splits) <= 4 * peak
