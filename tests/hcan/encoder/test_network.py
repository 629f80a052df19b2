import shutil

import numpy as np
import pytest
import torch
import transformers

from hcan.config import EncoderConfig, build_config
from hcan.data.turns import Corpus, arrange
from hcan.encoder.network import Encoder
from hcan.errors import UserError
from hcan.files import write_text
from hcan.presets import ENCODERS
from tests.helpers import run

TEXTS = ["I am sick and tired of the new flat.", "", "dinner", "the bill", "dinner", "I am right", "the exam " * 60]


@pytest.mark.parametrize("kind", ["roberta", "bert", "xlm-roberta", "mpnet"])
def test_utterances_that_share_a_row_get_the_vectors_they_would_get_alone(make_encoder, kind):
    folder = make_encoder(kind, layers=5)
    encoder, stock = Encoder(EncoderConfig(model=str(folder))), transformers.AutoModel.from_pretrained(folder)
    tokens = encoder.tokenize(TEXTS)
    with torch.no_grad():
        alone = [stock(torch.tensor([ids]), output_hidden_states=True).hidden_states for ids in tokens]
    expected = {
        "first": [states[5][0, 0] for states in alone],
        "mean": [states[5][0].mean(0) for states in alone],
        "last four": [sum(states[layer][0, 0] for layer in (2, 3, 4, 5)) / 4 for states in alone],
    }
    for pooling, vectors in expected.items():
        np.testing.assert_allclose(
            encoder.encode([(ids,) for ids in tokens], pooling, int), torch.stack(vectors), atol=1e-5
        )


@pytest.mark.parametrize("training", [False, True])
def test_passages_give_the_vectors_and_gradients_of_the_stock_model_under_a_mask(make_encoder, monkeypatch, training):
    monkeypatch.setattr(Encoder, "trains_in_bfloat16", False)
    folder = make_encoder(layers=4)
    encoder, stock = Encoder(EncoderConfig(model=str(folder))), transformers.AutoModel.from_pretrained(folder)
    for module in encoder.train(training).modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 1e-9  # training's own path, on which nothing is dropped
    tokens = encoder.tokenize(TEXTS[:6])
    passages, expected = [tuple(tokens[:3]), (tokens[3],), tuple(tokens[4:])], []
    for passage in passages:
        turn = torch.tensor([number for number, ids in enumerate(passage) for _ in ids])
        mask = (turn[:, None] >= turn)[None, None]
        states = stock(torch.tensor([sum(passage, ())]), attention_mask=mask, output_hidden_states=True).hidden_states
        expected += [(sum(states[1:]) / 4)[0, turn == number].mean(0) for number in range(len(passage))]
    ours, theirs = encoder(passages, "mean of last four"), torch.stack(expected)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    gradients = [
        torch.autograd.grad(vectors.sin().sum(), list(model.encoder.parameters()))
        for vectors, model in ((ours, encoder.model), (theirs, stock))
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_in_context_a_turn_depends_on_speakers_and_earlier_turns_and_on_nothing_later(make_encoder):
    encoder = Encoder(EncoderConfig(model=str(make_encoder()), context=32))

    def vectors(speakers, texts):
        rows = [("test", "1", number, speaker, None) for number, speaker in enumerate(speakers)]
        return encoder.encode(encoder.read(Corpus(arrange(rows, "", str)[0], texts)), encoder.pooling, int)

    speakers, texts = ["flat", "bill"] * 3, TEXTS[2:6] + TEXTS[:2]  # names from the small vocabulary
    whole = vectors(speakers, texts)
    for count in range(1, 6):
        np.testing.assert_allclose(vectors(speakers[:count], texts[:count]), whole[:count], atol=1e-5)
    assert abs(vectors(speakers, ["exam", *texts[1:]])[1] - whole[1]).max() > 1e-2
    assert abs(vectors(speakers[::-1], texts)[0] - whole[0]).max() > 1e-2


def test_an_encoder_that_was_made_with_context_does_not_quietly_run_without(make_encoder, tmp_path):
    Encoder(EncoderConfig(model=str(make_encoder()), context=32)).save(tmp_path)
    with pytest.raises(UserError, match=r"encoder\.context=32"):
        Encoder(EncoderConfig(model=str(tmp_path), epochs=0))


def test_a_context_that_was_meant_as_turns_is_refused():
    with pytest.raises(UserError, match="tokens, not turns"):
        build_config([("--set", {"encoder.context": 5})])


def test_context_is_refused_where_later_turns_cannot_be_hidden(make_encoder):
    with pytest.raises(UserError, match=r"encoder\.context=0"):
        Encoder(EncoderConfig(model=str(make_encoder("mpnet")), context=32))


def test_the_lowest_layers_and_the_embeddings_freeze(make_encoder):
    encoder = Encoder(EncoderConfig(model=str(make_encoder(layers=12))))
    encoder.freeze_lowest(ENCODERS["base"].frozen_share)
    parts = [encoder.model.embeddings, *encoder.model.encoder.layer]
    assert [any(weight.requires_grad for weight in part.parameters()) for part in parts] == [False] * 5 + [True] * 8


def test_the_quick_encoder_uses_its_own_pooling_and_knows_meaning():
    encoder = Encoder(ENCODERS["quick"])
    assert encoder.pooling == "mean"
    tokens = encoder.tokenize(["I am happy.", "I feel glad.", "The bus is late."])
    vectors = encoder.encode([(ids,) for ids in tokens], "mean", int)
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
