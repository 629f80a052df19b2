import os
import re
import signal
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import settings
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from hcan.data.dataset import Dataset
from tests.helpers import write_feature_file

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
# A shell's background job ignores Ctrl-C, and so would every command that a test starts and interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

REAL_DATA = os.environ.get("HCAN_DATA_DIR") and Path(os.environ["HCAN_DATA_DIR"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def no_user_settings(tmp_path_factory):
    """Tests never touch the cluster, tracking store or cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("RAY_", "MLFLOW_", "HCAN_", "TUNE_")):
                patch.delenv(name)
        patch.setenv("HCAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RAY_ADDRESS", "local")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
        patch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HCAN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def real_data():
    if not REAL_DATA or not REAL_DATA.is_dir():
        pytest.skip("set HCAN_DATA_DIR to a folder with meld/ and emorynlp/")
    return REAL_DATA


@pytest.fixture(scope="session")
def feature_file(tmp_path_factory):
    return write_feature_file(tmp_path_factory.mktemp("data") / "toy.parquet")


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    """Save a small model with random weights that knows the demo's words."""
    words = sorted(set(re.findall(r"\w+|[^\w\s]", " ".join(Dataset("demo").content.texts))))
    vocabulary = {word: index for index, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])

    def make(kind="roberta", layers=2):
        folder = tmp_path_factory.mktemp(kind)
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": layers, "num_attention_heads": 2}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(vocabulary), pad_token_id=1, max_position_embeddings=40, initializer_range=0.2, **sizes
        )
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
        return folder

    return make
