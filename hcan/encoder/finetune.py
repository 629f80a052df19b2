"""Fine-tuning an encoder to label utterances. It is handed no test row."""

import math
import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from hcan.config import EncoderConfig
from hcan.console import progress, say
from hcan.encoder.network import Encoder
from hcan.encoder.passages import Examples
from hcan.encoder.pooling import head_pooling
from hcan.errors import UserError
from hcan.files import atomic
from hcan.metrics import UNLABELLED, Metric
from hcan.seeds import initialise, stream

WARM_UP_SHARE = 0.06
HEAD_DROPOUT = 0.1
CHECKPOINT_SECONDS = 60
CHECKPOINT_SHARE = 0.02  # of the time, at most: a large encoder's checkpoint has gigabytes


class FineTuning:
    """All randomness follows from the step number, so a run resumed from `checkpoint` ends with the same weights."""

    def __init__(self, encoder: Encoder, config: EncoderConfig, metric: Metric, checkpoint: Path) -> None:
        self.encoder, self.config, self.metric, self.checkpoint = encoder, config, metric, checkpoint
        self.pooling = head_pooling(config)
        encoder.freeze_lowest(config.frozen_share)
        self.head = nn.Linear(encoder.size, len(metric.labels))
        initialise(self.head, config.seed)
        self.head.to(encoder.model.device)
        self.trained = [p for p in (*encoder.parameters(), *self.head.parameters()) if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, config.lr, weight_decay=0.01, fused=True)
        self.steps_done = 0
        self.dev_f1: list[float] = []
        self.best_weights: list[Tensor] = []

    def run(self, train: Examples, dev: Examples) -> list[float]:
        """Leave the encoder at its best epoch, and return the validation score of each."""
        size = train.per_batch(self.config.batch_size)
        per_epoch = math.ceil(len(train.labels) / size)
        total = per_epoch * self.config.epochs
        if self.checkpoint.exists():
            self._restore()
            say(f"Resuming fine-tuning at step {self.steps_done} of {total}")
        due = time.monotonic() + CHECKPOINT_SECONDS
        with progress("Fine-tuning", total, "step", self.steps_done) as advance:
            for epoch in range(self.steps_done // per_epoch, self.config.epochs):
                order = np.random.default_rng(stream(self.config.seed, f"order {epoch}")).permutation(len(train.labels))
                for start in range(self.steps_done % per_epoch * size, len(order), size):
                    self._step(train, order[start : start + size], total)
                    if start + size >= len(order):
                        self._validate(dev)
                    if time.monotonic() > due:
                        due = self._save()
                    advance(1)
        self._set_weights(self.best_weights)
        return self.dev_f1

    def _step(self, train: Examples, rows: NDArray[np.int64], total: int) -> None:
        self.encoder.train()
        step, warm_up = self.steps_done, math.ceil(WARM_UP_SHARE * total)
        torch.manual_seed(stream(self.config.seed, f"dropout {step}"))
        rise, fall = (step + 1) / warm_up, (total - step) / max(total - warm_up, 1)
        self.optimizer.param_groups[0]["lr"] = self.config.lr * min(rise, fall)
        vectors = self.encoder([train.passages[row] for row in rows], self.pooling)
        logits = self.head(dropout(vectors, HEAD_DROPOUT))
        labels = torch.from_numpy(np.concatenate([train.labels[row] for row in rows])).to(logits.device)
        cross_entropy(logits, labels, ignore_index=UNLABELLED).backward()
        if not nn.utils.clip_grad_norm_(self.trained, 1.0).isfinite():
            raise UserError(f"Fine-tuning diverged at step {step + 1}. Lower encoder.lr.")
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.steps_done += 1

    @torch.no_grad()
    def _validate(self, dev: Examples) -> None:
        vectors = torch.from_numpy(self.encoder.encode(dev.passages, self.pooling, lambda _: None))
        predicted = self.head(vectors.to(self.head.weight.device)).argmax(1).cpu().numpy()
        score = self.metric(np.concatenate(dev.labels), predicted)
        if score > max(self.dev_f1, default=-1):
            self.best_weights = [weight.to("cpu", copy=True) for weight in self.trained]
        self.dev_f1.append(score)
        say(f"Encoder epoch {len(self.dev_f1)}: validation F1 {score:.2f}")

    @torch.no_grad()
    def _set_weights(self, values: list[Tensor]) -> None:
        for weight, value in zip(self.trained, values, strict=True):
            weight.copy_(value)

    def _save(self) -> float:
        """Returns when the next checkpoint is due."""
        start, weights = time.monotonic(), [weight.detach() for weight in self.trained]
        with atomic(self.checkpoint) as draft, draft.open("wb") as file:
            torch.save((self.steps_done, self.dev_f1, self.best_weights, weights, self.optimizer.state_dict()), file)
        return start + max(CHECKPOINT_SECONDS, (time.monotonic() - start) / CHECKPOINT_SHARE)

    def _restore(self) -> None:
        try:
            state: Any = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            raise UserError(f"{self.checkpoint} is damaged. Delete it to start the fine-tuning again.") from None
        self.steps_done, self.dev_f1, self.best_weights, weights, optimizer = state
        self._set_weights(weights)
        self.optimizer.load_state_dict(optimizer)
