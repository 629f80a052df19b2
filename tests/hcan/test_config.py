import json

import pytest
from pydantic import ValidationError

from hcan.config import Config, EncoderConfig, LossConfig
from hcan.errors import UserError
from hcan.presets import ENCODERS, TUNED, resolve_config


def resolve(source=None, official="meld", default_encoder="base", **options):
    return resolve_config(source and str(source), official=official, default_encoder=default_encoder, **options)


@pytest.mark.parametrize(
    ("dataset", "layers", "alpha", "patience"),
    [("iemocap", 2, 0.1, 20), ("meld", 1, 0.2, 10), ("emorynlp", 1, 0.2, 10)],
)
def test_the_paper_preset_is_the_papers(dataset, layers, alpha, patience):
    expected = {
        "encoder.model": "FacebookAI/roberta-large",
        "model.width": 1024,
        "model.lstm_layers": layers,
        "model.ece_heads": 8,
        "model.ia_heads": 4,
        "model.dropout": 0.2,
        "model.gaussian": "history",
        "loss.alpha": alpha,
        "loss.beta": 0.05,
        "loss.epsilon": 1,
        "loss.noise_site": "attribution",
        "train.lr": 1e-4,
        "train.batch_size": 32,
        "train.epochs": 60,
        "train.patience": patience,
        "train.weight_decay": 0,
    }
    assert expected.items() <= resolve("paper", dataset).flat().items()


@pytest.mark.parametrize(
    ("dataset", "size", "context"), [("meld", "base", 256), ("emorynlp", "large", 0), ("iemocap", "base", 256)]
)
def test_the_tuned_preset_is_a_whole_exported_config_with_its_encoder(dataset, size, context):
    config = resolve("tuned", dataset)
    assert (TUNED / f"{dataset}.yaml").read_text().endswith(config.to_yaml())
    assert (config.encoder.model, config.encoder.context) == (f"FacebookAI/roberta-{size}", context)
    assert resolve("tuned", dataset, encoder="quick").model == config.model


@pytest.mark.parametrize("dataset", [None, "demo"])
def test_data_without_a_tuned_preset_are_told_of_a_config_to_borrow(dataset):
    with pytest.raises(UserError, match="these are other data") as refusal:
        resolve("tuned", dataset)
    assert resolve(str(refusal.value).rpartition("--config ")[2], dataset) == resolve("tuned", "meld")


def test_a_configs_encoder_holds_unless_another_is_given_or_none_is_needed():
    assert resolve("paper").encoder == ENCODERS["paper"]
    assert resolve("paper", encoder="quick").encoder == ENCODERS["quick"]
    assert resolve("paper", default_encoder=None).encoder is None
    assert resolve(encoder="some/model", overrides={"encoder.epochs": 0}).encoder == EncoderConfig(
        model="some/model", epochs=0
    )


def test_an_exported_config_is_complete(tmp_path):
    config = resolve("paper", "iemocap", encoder="quick", overrides={"loss.alpha": 0.1234567890123, "train.lr": 1e-5})
    for text in config.to_yaml(), json.dumps(config.document()):
        (tmp_path / "best").write_text(text)
        assert resolve(tmp_path / "best") == config


@pytest.mark.parametrize(
    "content",
    [
        b"model.width: 32\ntrain.lr: 1e-4\nmodel.eae: false\nencoder: quick\n",
        b"model:\r\n  width: 32\r\n  eae: no\r\ntrain: {lr: '0.0001'}\r\nencoder: quick\r\n",
        "\ufeffmodel.width: 32\ntrain.lr: 1E-4\nmodel.eae: False\nencoder: quick".encode(),
        "model.width: 32\ntrain.lr: 1e-4\nmodel.eae: off\nencoder: quick".encode("utf-16"),
    ],
)
def test_ways_of_writing_a_config_agree(tmp_path, content):
    (tmp_path / "c.yaml").write_bytes(content)
    expected = resolve(encoder="quick", overrides={"model.width": 32, "train.lr": 0.0001, "model.eae": False})
    assert resolve(tmp_path / "c.yaml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model.widht: 8", "unknown key model.widht. Did you mean model.width"),
        ("lr: 0.1", "Did you mean encoder.lr or train.lr"),
        ("model.ece_heads: 3", "model.ece_heads = 3 does not divide 2 × model.width = 128. Use one of 1, 2, 4"),
        ("model.ia_heads: 0", "model.ia_heads = 0"),
        ("model.width: true", "model.width = True"),
        ("train.lr: .nan", "train.lr = nan"),
        ("train.metric: accuracy", "use weighted, macro"),
        ("train.lr: 1\ntrain.lr: 2", "line 2"),
        ("train.lr: 1\ntrain: {lr: 2}", "given twice"),
        ("format: 2", "has format 2"),
        ("", "key: value"),
        ("train.lr: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_bad_config_is_refused_with_file_key_and_fix(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=r"c\.yaml") as refusal:
        resolve(tmp_path / "c.yaml")
    assert message in str(refusal.value)


def test_an_error_blames_the_option_that_caused_it():
    with pytest.raises(UserError, match=r"^--set: model\.ece_heads = 8 does not divide"):
        resolve("paper", overrides={"model.width": 7})


def test_a_config_is_frozen():
    with pytest.raises(ValidationError):
        Config().model.width = 1


def test_a_key_survives_a_new_config_key():
    class LaterLoss(LossConfig):
        smoothing: float = 0

    class LaterConfig(Config):
        loss: LaterLoss = LaterLoss()

    for config in Config(), resolve(overrides={"loss.alpha": 0.5}):
        assert LaterConfig.model_validate(config.model_dump()).key == config.key
    assert LaterConfig(loss=LaterLoss(smoothing=0.1)).key != Config().key
