"""From a corpus to its features."""

from pathlib import Path
from typing import Any

import torch

from hcan.config import EncoderConfig
from hcan.data.features import Features
from hcan.data.turns import Corpus
from hcan.encoder.finetune import FineTuning
from hcan.encoder.network import Encoder
from hcan.encoder.passages import Examples
from hcan.environment import choose_device, describe_environment
from hcan.metrics import Metric


def extract(
    corpus: Corpus, config: EncoderConfig, metric: Metric, device_name: str, checkpoint: Path
) -> tuple[Features, Encoder]:
    device = choose_device(device_name)
    torch.manual_seed(config.seed)
    encoder = Encoder(config).to(device)
    passages = encoder.read(corpus)
    training, validation = (Examples.of(passages, corpus.turns, split) for split in ("train", "dev"))
    origin: dict[str, Any] = {
        "encoder": config.model_dump(),
        "revision": getattr(encoder.model.config, "_commit_hash", None),
        "pooling": encoder.pooling,
        "environment": describe_environment(device),
    }
    if config.epochs:
        origin["fine_tuning_precision"] = "bfloat16" if encoder.trains_in_bfloat16 else "float32"
        origin["dev_f1"] = FineTuning(encoder, config, metric, checkpoint).run(training, validation)
    return Features(corpus.turns, encoder.features(passages), origin), encoder.cpu()
