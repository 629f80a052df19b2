"""What format 1 wrote must open unchanged in every later release. Never regenerate tests/stored/."""

import shutil
from pathlib import Path

import safetensors.torch
import torch

import hcan
from hcan.batch import Dialogues
from hcan.config import Config, EncoderConfig
from hcan.data.dataset import Dataset
from hcan.data.splits import Sizes
from hcan.inference import predict
from hcan.model.network import HCAN
from hcan.presets import resolve_config
from hcan.saved import describe_model
from tests.helpers import tiny_config
from tuning.study import Study

STUDY = Path(__file__).parent / "stored/format-1"


def test_a_stored_study_opens_whole():
    study = Study(STUDY)
    assert study.features.splits.labels == ("calm", "glad", "upset")  # and their hash is still the study's
    assert (len(study.trials), len(study.records)) == (1, 3)
    assert resolve_config(str(STUDY / "best.yaml"), official=None, default_encoder=None) == study.winner
    (final,) = study.final_runs(study.winner)
    model = describe_model(STUDY / "model")
    assert (model["config_key"], model["test_f1"]) == (study.winner.key, final.result.test_f1)


def test_defaults_are_those_that_stored_keys_were_made_with():
    stored = resolve_config(str(STUDY.with_name("defaults.yaml")), official=None, default_encoder="quick")
    assert stored == Config(encoder=EncoderConfig())


def test_weights_keep_their_stored_names_and_shapes():
    weights = HCAN(Sizes(6, 3), tiny_config({"model.lstm_layers": 2})).state_dict()
    listed = {f"{name} {list(weight.shape)}" for name, weight in weights.items()}
    assert listed == set(STUDY.with_name("weights.txt").read_text().splitlines())


def test_a_model_of_format_1_predicts(tmp_path):
    study = Study(STUDY)
    network = HCAN(Sizes(6, 3), study.winner)
    shutil.copytree(STUDY / "model", tmp_path / "model")
    safetensors.torch.save_file(network.state_dict(), tmp_path / "model/weights.safetensors")  # none are stored here
    found = hcan.load(tmp_path).label(Dataset(str(STUDY / "data/features.parquet")).conversations)
    assert (
        found.probabilities[study.features.turns.rows_of("test")]
        == predict([network], Dialogues(study.features.splits.test, torch.device("cpu")))
    ).all()
