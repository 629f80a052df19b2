import numpy as np
import pytest
from torch.profiler import profile

from hcan.config import Config
from hcan.data.splits import Splits
from hcan.memory import training_bytes
from tests.helpers import LABELS, make_split, train


def peak_bytes(work):
    with profile(profile_memory=True) as profiler:
        work()
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max()


@pytest.mark.parametrize(
    ("changes", "lengths"),
    [
        ({"model.width": 256, "model.lstm_layers": 3}, [4] * 8),
        ({"model.width": 32, "model.lstm_layers": 3, "loss.noise_site": "input"}, range(1, 33)),
        ({"model.width": 8, "model.ia_heads": 8}, [300, 5, 5, 5]),
        ({"model.backbone": "dialoguernn", "model.width": 32}, [150] * 4),
        ({"model.backbone": "dagerc", "model.width": 64, "loss.noise_site": "input"}, range(12, 32)),
    ],
    ids=["weights", "activations", "attention", "dialoguernn", "dagerc"],
)
def test_the_estimate_covers_what_training_allocates(changes, lengths):
    split = make_split([np.arange(length) % 2 for length in lengths], feature_size=64)
    splits, config = Splits(LABELS, split, split, None), Config().updated(changes | {"train.epochs": 1}, "test")
    peak = peak_bytes(lambda: train(config, splits, final=False))
    assert peak <= training_bytes(config, splits) <= 4 * peak  # a GPU may not fuse the attention of eq. 2


def test_one_long_dialogue_does_not_pad_the_short_ones():
    split = make_split([np.arange(length) % 2 for length in [1000] + [5] * 31], feature_size=64)
    config = Config().updated({"model.width": 16, "train.epochs": 1}, "test")
    peak = peak_bytes(lambda: train(config, Splits(LABELS, split, split, None), final=False))
    assert peak < 400e6  # padded, the attention of one head alone would take 128 MB a copy
