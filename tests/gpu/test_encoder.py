import numpy as np
import pytest

from hcan.config import EncoderConfig
from hcan.data.dataset import Dataset
from hcan.encoder import finetune
from hcan.encoder.extract import extract
from hcan.metrics import Metric

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("context", [0, 38])]

CORPUS = Dataset("demo").content
METRIC = Metric("weighted", CORPUS.turns.labels)


def test_a_frozen_encoder_gives_the_features_that_it_gives_on_a_cpu(make_encoder, tmp_path, context):
    recipe = EncoderConfig(model=str(make_encoder()), epochs=0, context=context)
    ours, theirs = (extract(CORPUS, recipe, METRIC, device, tmp_path / device)[0] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.vectors, theirs.vectors, atol=5e-3)


def test_fine_tuning_learns_and_resumes_to_the_same_features(make_encoder, tmp_path, monkeypatch, context):
    recipe = EncoderConfig(model=str(make_encoder()), lr=0.01, frozen_share=0, context=context)
    whole = extract(CORPUS, recipe, METRIC, "cuda", tmp_path / "whole")[0]
    assert max(whole.origin["dev_f1"]) > 40

    def save_and_stop(self, save=finetune.FineTuning._save):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(finetune, "CHECKPOINT_SECONDS", 0)
        patch.setattr(finetune.FineTuning, "_save", save_and_stop)
        extract(CORPUS, recipe, METRIC, "cuda", tmp_path / "parts")
    assert (tmp_path / "parts").exists()
    assert extract(CORPUS, recipe, METRIC, "cuda", tmp_path / "parts")[0].data_hash == whole.data_hash
