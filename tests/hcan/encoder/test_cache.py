import json
import math
import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch

from hcan.config import Config, EncoderConfig
from hcan.data.dataset import Dataset
from hcan.encoder import finetune, network
from hcan.encoder.cache import cache_entry, prepare_features
from hcan.encoder.extract import extract
from hcan.encoder.network import Encoder
from hcan.errors import UserError
from hcan.linear import Linear
from hcan.metrics import Metric
from tests.helpers import command_line

CORPUS = Dataset("demo").content
METRIC = Metric("weighted", CORPUS.turns.labels)


@pytest.fixture(scope="module")
def config(make_encoder):
    return Config(encoder=EncoderConfig(model=str(make_encoder()), epochs=2, lr=0.02, batch_size=128, frozen_share=0))


@pytest.fixture(scope="module")
def tuned(config):
    return prepare_features(Dataset("demo"), config)


def test_fine_tuning_learns_and_the_saved_encoder_gives_the_saved_features(tuned):
    assert max(tuned.origin["dev_f1"]) > 40  # guessing gets 20
    encoder = Encoder(EncoderConfig(model=str(tuned.encoder_folder)))
    vectors = encoder.encode(encoder.read(CORPUS)[:20], "last four", int)
    np.testing.assert_allclose(vectors, tuned.vectors[:20], atol=5e-3)


@pytest.mark.parametrize("steps", [5, 17, 22])  # an epoch has 17
def test_an_interrupted_fine_tuning_resumes_to_the_same_features(config, tuned, empty_cache, monkeypatch, steps):
    step, taken = finetune.FineTuning._step, []

    def counted(self, *arguments):
        taken.append(self.steps_done)
        if len(taken) == steps + 1:
            raise KeyboardInterrupt
        step(self, *arguments)

    monkeypatch.setattr(finetune, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(finetune, "CHECKPOINT_SHARE", math.inf)
    monkeypatch.setattr(finetune.FineTuning, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        prepare_features(Dataset("demo"), config)
    assert not cache_entry(CORPUS, config).exists()
    assert prepare_features(Dataset("demo"), config).data_hash == tuned.data_hash
    assert taken[steps + 1] == steps
    assert not list(empty_cache.rglob("*.checkpoint"))


def test_the_epoch_is_chosen_on_validation(config, tmp_path):
    def features(*scores):
        upcoming = iter(scores)
        scripted = type("Scripted", (Metric,), {"__call__": lambda *_: next(upcoming)})("weighted", METRIC.labels)
        return extract(CORPUS, config.encoder, scripted, "cpu", tmp_path / str(scores))[0].data_hash

    assert features(9, 1) == features(5, 5) != features(1, 9)


@pytest.mark.parametrize("context", [0, 38])
def test_test_labels_reach_no_feature_and_test_text_only_its_own(config, tmp_path, context):
    test, recipe = CORPUS.turns.rows_of("test"), config.encoder.model_copy(update={"context": context, "epochs": 1})

    def shuffled(column):
        return [*column[: test.start], *random.Random(0).sample(column[test], len(column[test]))]

    relabelled = replace(CORPUS, turns=replace(CORPUS.turns, label=shuffled(CORPUS.turns.label)))
    ours, other_labels, other_text = (
        extract(corpus, recipe, METRIC, "cpu", tmp_path / corpus.data_hash)[0]
        for corpus in (CORPUS, relabelled, replace(CORPUS, texts=shuffled(CORPUS.texts)))
    )
    assert ours.origin == other_labels.origin == other_text.origin  # with the score that chooses the epoch
    assert np.array_equal(ours.vectors, other_labels.vectors)
    np.testing.assert_allclose(ours.vectors[: test.start], other_text.vectors[: test.start], atol=5e-3)


@pytest.mark.parametrize(
    ("kind", "has_bfloat16", "precision"),
    [("roberta", False, "float32"), ("roberta", True, "bfloat16"), ("deberta", True, "float32")],
)
def test_fine_tuning_learns_in_the_precision_that_it_records(
    config, make_encoder, tmp_path, monkeypatch, kind, has_bfloat16, precision
):
    monkeypatch.setattr(network, "multiplies_in_bfloat16", lambda _: has_bfloat16)
    recipe = config.encoder.model_copy(update={"model": str(make_encoder(kind)), "context": 38 * (kind == "roberta")})
    seen = set()

    def note(module, _, output):
        if isinstance(module, Linear):
            seen.add((module.training, output.dtype))

    with torch.nn.modules.module.register_module_forward_hook(note):
        origin = extract(CORPUS, recipe, METRIC, "cpu", tmp_path / "checkpoint")[0].origin
    assert seen == {(True, getattr(torch, precision)), (False, torch.float32)}
    assert (origin["fine_tuning_precision"], max(origin["dev_f1"]) > 40) == (precision, True)


def test_the_cache_key_follows_what_changes_the_features(config, tmp_path):
    def entry(changes, corpus=CORPUS):
        return cache_entry(corpus, config.updated(changes, "test"))

    moved = {"encoder.model": str(shutil.copytree(config.encoder.model, tmp_path / "moved"))}
    assert entry({}) == entry({"model.width": 8}) == entry(moved)
    (tmp_path / "moved/model.safetensors").write_bytes(b"other weights")
    edited = replace(CORPUS, texts=["Edited.", *CORPUS.texts[1:]])
    others = [entry(moved), entry({"encoder.lr": 0.1}), entry({"train.metric": "macro"}), entry({}, edited)]
    renamed = replace(CORPUS, turns=replace(CORPUS.turns, speaker=[name + "e" for name in CORPUS.turns.speaker]))
    others += [entry({"encoder.context": 32}), entry({"encoder.context": 32}, renamed)]
    assert len({entry({}), *others}) == 7


def test_a_damaged_cache_says_what_to_delete(config, empty_cache):
    entry = cache_entry(CORPUS, config)
    entry.mkdir(parents=True)
    (entry / "features.parquet").write_bytes(b"PAR1")
    with pytest.raises(UserError, match=f"Delete {entry}"):
        prepare_features(Dataset("demo"), config)


def test_two_commands_at_once_prepare_the_features_once(config, empty_cache, tmp_path):
    command = command_line("hcan.prepare", "--dataset", "demo", "--encoder", config.encoder.model, "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    processes = [subprocess.Popen([*command, "--set", "encoder.epochs=0"], **pipes) for _ in range(2)]
    (first, first_log), (second, second_log) = (process.communicate(timeout=200) for process in processes)
    assert json.loads(first) == json.loads(second)
    assert (first_log + second_log).count("Preparing features") == 1
