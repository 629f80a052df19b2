from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from hcan.batch import Dialogues
from hcan.config import KEYS
from hcan.data.features import read_features
from hcan.data.splits import Sizes
from hcan.inference import predict
from hcan.metrics import UNLABELLED, Metric
from hcan.model.network import HCAN
from hcan.training import DivergedError
from tests.helpers import tiny_config, train

OTHER_VALUES = {
    "model.causal": True,
    "model.width": 8,
    "model.lstm_layers": 2,
    "model.ece_heads": 4,
    "model.ia_heads": 4,
    "model.dropout": 0.3,
    "model.gaussian": "scores",
    **{f"model.{switch}": False for switch in ("ece", "lstm", "global_attention", "eae", "intra", "inter")},
    "loss.alpha": 0.5,
    "loss.beta": 0.5,
    "loss.epsilon": 3,
    "loss.noise_site": "input",
    "loss.adversarial": False,
    "train.lr": 0.01,
    "train.batch_size": 4,
    "train.epochs": 11,
    "train.patience": 1,
    "train.weight_decay": 0.1,
}


@pytest.fixture(scope="module")
def splits(feature_file):
    return read_features(feature_file).splits


def cross_entropies(training):
    return [epoch.losses["cross"] for epoch in training.result.epochs]


@pytest.fixture(scope="module")
def reference(splits):
    return train(tiny_config({"train.epochs": 12}), splits)


def test_every_searchable_key_is_listed_here():
    searchable = {key for key in KEYS if not key.startswith("encoder.")} - {
        "train.metric",
        "model.backbone",
        "model.backbone_code",
    }
    assert set(OTHER_VALUES) == searchable


@pytest.mark.parametrize("key", OTHER_VALUES)
def test_every_searchable_key_changes_the_computation(splits, reference, key):
    changed = train(tiny_config({"train.epochs": 12, key: OTHER_VALUES[key]}), splits)
    assert cross_entropies(changed) != pytest.approx(cross_entropies(reference), rel=1e-5)


def test_a_unit_learns_and_repeats_exactly(splits, reference):
    assert reference.result.dev_f1 > 70
    again, other_seed = (train(reference.unit.config, splits, seed) for seed in (0, 1))
    assert again.outputs.weights == reference.outputs.weights
    assert cross_entropies(again) == cross_entropies(reference) != cross_entropies(other_seed)


def test_training_stops_early_and_returns_the_best_epoch(splits):
    training = train(tiny_config({"train.epochs": 50, "train.patience": 3}), splits)
    result, outputs = training.result, training.outputs
    assert len(result.epochs) == result.best_epoch + 3 < 50
    assert result.curve[-1] < result.dev_f1

    model = HCAN(Sizes(6, 3), training.unit.config)
    model.load_state_dict(safetensors.torch.load(outputs.weights))
    for name, score in ("dev", result.dev_f1), ("test", result.test_f1):
        split = getattr(splits, name)
        probabilities = predict([model], Dialogues(split, torch.device("cpu")))
        assert np.array_equal(probabilities, outputs.probabilities[name])
        assert Metric("weighted", splits.labels)(split.labels, probabilities.argmax(1)) == score


def test_a_search_unit_needs_no_test_split_and_trains_like_a_final_one(splits, reference):
    blind = train(reference.unit.config, splits.without_test(), final=False)
    assert (blind.result.curve, blind.result.test_f1, blind.outputs) == (reference.result.curve, None, None)


def test_batches_without_a_label_are_passed_over(splits):
    labels = splits.train.labels.copy()
    labels[10:] = UNLABELLED
    sparse = replace(splits, train=replace(splits.train, labels=labels))
    assert np.isfinite(cross_entropies(train(tiny_config({"train.batch_size": 1}), sparse))).all()


@pytest.mark.parametrize("lr", [1e3, 1e30])
def test_divergence_is_an_error_and_not_a_score(splits, lr):
    with pytest.raises(DivergedError, match=r"Lower train\.lr"):
        train(tiny_config({"train.lr": lr}), splits)


def test_an_epoch_has_every_dialogue_once_in_a_new_order(splits):
    dialogues, rng = Dialogues(splits.train, torch.device("cpu")), np.random.default_rng(0)
    first, second = (np.concatenate([it.source_rows for it in dialogues.shuffled(5, rng)]) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(len(splits.train.labels)))
    assert list(first) != list(second)
