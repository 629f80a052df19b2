"""From a corpus to its features."""

from pathlib import Path
from typing import Any

import torch

from hcan.config import EncoderConfig
from hcan.data.features import Features, label_indices
from hcan.data.turns import Corpus
from hcan.encoder.finetune import Examples, FineTuning
from hcan.encoder.network import Encoder
from hcan.environment import choose_device, describe_environment
from hcan.metrics import UNLABELLED, Metric


def extract(
    corpus: Corpus, config: EncoderConfig, metric: Metric, device_name: str, checkpoint: Path
) -> tuple[Features, Encoder]:
    device = choose_device(device_name)
    torch.manual_seed(config.seed)
    encoder = Encoder(config).to(device)
    tokens, labels = encoder.tokenize(corpus.texts), label_indices(corpus.turns)

    def examples(split: str) -> Examples:
        rows = [row for row in range(len(labels))[corpus.turns.rows_of(split)] if labels[row] != UNLABELLED]
        return Examples([tokens[row] for row in rows], labels[rows])

    origin: dict[str, Any] = {
        "encoder": config.model_dump(),
        "revision": getattr(encoder.model.config, "_commit_hash", None),
        "pooling": encoder.pooling,
        "environment": describe_environment(device),
    }
    if config.epochs:
        origin["dev_f1"] = FineTuning(encoder, config, metric, checkpoint).run(examples("train"), examples("dev"))
    return Features(corpus.turns, encoder.features(tokens), origin), encoder.cpu()
