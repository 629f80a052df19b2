import re

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from hcan.data.demo import generate_demo


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    """Save a small model with random weights that knows the demo's words."""
    words = sorted(set(re.findall(r"\w+|[^\w\s]", " ".join(generate_demo().texts))))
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
