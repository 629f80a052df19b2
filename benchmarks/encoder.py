"""Fine-tuning and extraction against the transformers Trainer with dynamic padding, on a sample of MELD."""

import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.common import Bench, Rows
from hcan.config import EncoderConfig
from hcan.data.dataset import Dataset
from hcan.data.features import label_indices
from hcan.data.turns import Corpus
from hcan.encoder.finetune import FineTuning
from hcan.encoder.network import Encoder
from hcan.encoder.passages import Examples, Passage
from hcan.environment import multiplies_in_bfloat16
from hcan.metrics import Metric

CONFIG = EncoderConfig(epochs=1)
TRAINED, ENCODED = 192, 320  # utterances


def _ours(texts: list[str], labels: Any, classes: tuple[str, ...], scratch: Path) -> tuple[float, float]:
    def read(some: list[str]) -> list[Passage]:
        return [(turn,) for turn in encoder.tokenize(some)]

    encoder = Encoder(CONFIG)
    start = time.perf_counter()
    passages, each = read(texts[:TRAINED]), list(labels[:TRAINED, None])
    tuning = FineTuning(encoder, CONFIG, Metric("weighted", classes), scratch / "checkpoint")
    tuning.run(Examples(passages, each), Examples(passages[:1], each[:1]))
    middle = time.perf_counter()
    encoder.encode(read(texts), encoder.pooling, int)
    return middle - start, time.perf_counter() - middle


def _stock(texts: list[str], labels: Any, classes: tuple[str, ...], scratch: Path) -> tuple[float, float]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(CONFIG.model)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CONFIG.model, num_labels=len(classes))
    layers = model.base_model.encoder.layer
    for frozen in model.base_model.embeddings, layers[: int(CONFIG.frozen_share * len(layers))]:
        frozen.requires_grad_(False)
    settings = transformers.TrainingArguments(
        str(scratch),
        per_device_train_batch_size=CONFIG.batch_size,
        num_train_epochs=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
        bf16=multiplies_in_bfloat16(torch.device("cpu")),  # as ours is
    )
    collator = transformers.DataCollatorWithPadding(tokenizer)
    start = time.perf_counter()
    examples: Any = [{**tokenizer(texts[row]), "label": labels[row]} for row in range(TRAINED)]
    transformers.Trainer(model, settings, collator, examples).train()
    middle = time.perf_counter()
    with torch.no_grad():
        for first in range(0, len(texts), CONFIG.batch_size):
            batch = tokenizer(texts[first : first + CONFIG.batch_size], padding=True, return_tensors="pt")
            states = model.eval()(**batch, output_hidden_states=True).hidden_states
            torch.stack([layer[:, 0] for layer in states[-4:]]).mean(0)
    return middle - start, time.perf_counter() - middle


def speed(bench: Bench) -> Rows:
    corpus = Dataset("meld", bench.data_dir).content
    assert isinstance(corpus, Corpus)
    seconds = np.empty((bench.repeats, 2, 2))  # [repeat, side, phase]
    for repeat in range(bench.repeats):
        rows = np.random.default_rng(repeat).choice(corpus.turns.split.count("train"), ENCODED, replace=False)
        sample = [corpus.texts[row] for row in rows], label_indices(corpus.turns)[rows], corpus.turns.labels
        for side, measure in enumerate((_stock, _ours)):
            with tempfile.TemporaryDirectory() as scratch:
                seconds[repeat, side] = measure(*sample, Path(scratch))
    medians = [(median(seconds[:, 0, phase]), median(seconds[:, 1, phase])) for phase in (0, 1)]
    return [
        {"work": work, "stock seconds": stock, "our seconds": ours, "ratio": stock / ours}
        for work, (stock, ours) in zip(("fine-tuning", "extraction"), medians, strict=True)
    ]
