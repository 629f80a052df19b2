import json
import math
import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch

from hcan import environment
from hcan.config import Config, EncoderConfig
from hcan.data.dataset import Dataset
from hcan.data.turns import Corpus
from hcan.encoder import finetune
from hcan.encoder.cache import cache_entry, prepare_features
from hcan.encoder.extract import extract
from hcan.encoder.network import Encoder
from hcan.errors import UserError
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
def test_the_test_split_does_not_reach_the_encoder(config, tmp_path, context):
    labels, texts, test = list(CORPUS.turns.label), list(CORPUS.texts), CORPUS.turns.rows_of("test")
    for column in labels, texts:
        column[test] = random.Random(0).sample(column[test], len(column[test]))
    recipe = config.encoder.model_copy(update={"context": context, "epochs": 1})
    weights = [
        extract(corpus, recipe, METRIC, "cpu", tmp_path / corpus.data_hash)[1].state_dict()
        for corpus in (CORPUS, Corpus(replace(CORPUS.turns, label=labels), texts))
    ]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_fine_tuning_in_context_learns_in_either_precision(config, tmp_path, monkeypatch, precision):
    monkeypatch.setattr(environment, "fine_tuning_precision", lambda _: precision)
    recipe = config.encoder.model_copy(update={"context": 38})
    assert max(extract(CORPUS, recipe, METRIC, "cpu", tmp_path / "checkpoint")[0].origin["dev_f1"]) > 40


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
