import shutil

import numpy as np
import pytest
import torch

from hcan.config import EncoderConfig
from hcan.encoder.network import Encoder
from hcan.errors import UserError
from hcan.files import write_text
from hcan.presets import ENCODERS
from tests.helpers import run

TEXTS = ["I am sick and tired of the new flat.", "", "dinner", "the bill", "dinner", "I am right", "the exam " * 60]


@pytest.mark.parametrize("kind", ["roberta", "bert", "xlm-roberta", "mpnet"])
def test_utterances_that_share_a_row_get_the_vectors_they_would_get_alone(make_encoder, kind):
    encoder = Encoder(EncoderConfig(model=str(make_encoder(kind, layers=5)))).eval()
    tokens = encoder.tokenize(TEXTS)
    with torch.no_grad():
        alone = [encoder.model(torch.tensor([ids]), output_hidden_states=True).hidden_states for ids in tokens]
    expected = {
        "first": [states[5][0, 0] for states in alone],
        "mean": [states[5][0].mean(0) for states in alone],
        "last four": [sum(states[layer][0, 0] for layer in (2, 3, 4, 5)) / 4 for states in alone],
    }
    for pooling, vectors in expected.items():
        np.testing.assert_allclose(encoder.encode(tokens, pooling, int), torch.stack(vectors), atol=1e-5)


def test_the_lowest_layers_and_the_embeddings_freeze(make_encoder):
    encoder = Encoder(EncoderConfig(model=str(make_encoder(layers=12))))
    encoder.freeze_lowest(ENCODERS["base"].frozen_share)
    parts = [encoder.model.embeddings, *encoder.model.encoder.layer]
    assert [any(weight.requires_grad for weight in part.parameters()) for part in parts] == [False] * 5 + [True] * 8


def test_the_quick_encoder_uses_its_own_pooling_and_knows_meaning():
    encoder = Encoder(ENCODERS["quick"])
    assert encoder.pooling == "mean"
    vectors = encoder.encode(encoder.tokenize(["I am happy.", "I feel glad.", "The bus is late."]), "mean", int)
    similarity = np.corrcoef(vectors)[0]
    assert similarity[1] > 0.5 > similarity[2]


def test_a_decoder_is_refused_because_its_first_token_sees_nothing(make_encoder):
    with pytest.raises(UserError, match="BERT-like"):
        Encoder(EncoderConfig(model=str(make_encoder("gpt2"))))


def test_a_folder_without_weights_is_refused(make_encoder):
    folder = make_encoder()
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match="Could not load the encoder"):
        Encoder(EncoderConfig(model=str(folder)))


def test_a_saved_encoder_keeps_its_pooling(tmp_path):
    Encoder(ENCODERS["quick"]).save(tmp_path)
    assert Encoder(EncoderConfig(model=str(tmp_path), epochs=0)).pooling == "mean"


def test_a_pooling_that_cannot_be_looked_up_is_not_guessed(make_encoder, tmp_path):
    cached = tmp_path / "models--some--model"  # as a plain `from_pretrained` leaves it, without the pooling
    shutil.copytree(make_encoder(), cached / "snapshots" / ("a" * 40))
    write_text(cached / "refs/main", "a" * 40)
    options = "--dataset demo --encoder some/model --set encoder.epochs=0"
    env = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert "pools" in run("hcan.prepare", *options.split(), cwd=tmp_path, env=env, fails=True).stderr
