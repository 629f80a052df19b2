"""The training loop, an epoch at a time."""

import time
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from hcan.batch import Dialogues
from hcan.data.splits import Sizes, Splits
from hcan.environment import describe_environment
from hcan.errors import UserError
from hcan.inference import predict
from hcan.metrics import Metric
from hcan.model.loss import Loss, batch_loss
from hcan.model.network import HCAN
from hcan.optimizer import Adam
from hcan.seeds import stream
from hcan.unit import Epoch, Outputs, Result, Unit

DIVERGED_CROSS_ENTROPY = 1e3  # guessing costs ln(classes)


class DivergedError(UserError):
    def __init__(self, epoch: int, symptom: str) -> None:
        super().__init__(f"Training diverged in epoch {epoch}: {symptom}. Lower train.lr.")


@dataclass(frozen=True)
class Resident:
    """Splits on a device, made once for any number of runs."""

    labels: tuple[str, ...]
    sizes: Sizes
    train: Dialogues
    dev: Dialogues
    test: Dialogues | None

    @classmethod
    def of(cls, splits: Splits, device: torch.device) -> "Resident":
        test = Dialogues(splits.test, device) if splits.test else None
        return cls(splits.labels, splits.sizes, Dialogues(splits.train, device), Dialogues(splits.dev, device), test)


class Training:
    """One unit. Call `step` until `result.status` is no longer "running"."""

    def __init__(self, unit: Unit, data: Resident, placement: dict[str, str] | None = None) -> None:
        device, now = data.train.features.device, time.time()
        environment = describe_environment(device) | (placement or {})
        self.result = Result(unit=unit, started=now, ended=now, environment=environment)
        self.outputs: Outputs | None = None
        self.unit, self.data, config = unit, data, unit.config
        self.metric = Metric(config.train.metric, data.labels)
        self.model = HCAN(data.sizes, config, unit.seed).to(device)
        self.optimizer = Adam(self.model.parameters(), config.train.lr, config.train.weight_decay)
        self._batch_order = np.random.default_rng(stream(unit.seed, "batch order"))
        self._best_weights: dict[str, Tensor] = {}

    def step(self) -> Result:
        number, start = len(self.result.epochs) + 1, time.perf_counter()
        losses = self._train_epoch(number)
        train_seconds = time.perf_counter() - start
        if not (np.isfinite(losses["total"]) and losses["cross"] < DIVERGED_CROSS_ENTROPY):
            raise DivergedError(number, f"the loss is {losses['total']:.3g}")
        dev_f1 = self._score(self.data.dev)[0]
        epoch = Epoch(losses=losses, dev_f1=dev_f1, train_seconds=train_seconds, seconds=time.perf_counter() - start)
        self._update(epochs=(*self.result.epochs, epoch))

        best, limits = self.result.best_epoch, self.unit.config.train
        if self.unit.final and best == number:
            self._best_weights = {
                name: value.to("cpu", copy=True).contiguous() for name, value in self.model.state_dict().items()
            }
        if number >= limits.epochs or number - best >= limits.patience:
            self._update(status="finished", test_f1=self._score_test() if self.unit.final else None)
        return self.result

    def _update(self, **changes: object) -> None:
        self.result = self.result.model_copy(update=changes | {"ended": time.time()})

    def _train_epoch(self, number: int) -> dict[str, float]:
        self.model.train()
        torch.manual_seed(stream(self.unit.seed, f"dropout in epoch {number}"))
        config = self.unit.config
        sums, labelled = self.data.train.features.new_zeros(len(Loss._fields)), 0
        for batch in self.data.train.shuffled(config.train.batch_size, self._batch_order):
            if not batch.labelled:
                continue
            loss = batch_loss(self.model, batch, config.loss)
            self.optimizer.minimise(loss.total)
            sums.add_(torch.stack(loss).detach(), alpha=batch.labelled)
            labelled += batch.labelled
        return dict(zip(Loss._fields, (sums / labelled).tolist(), strict=True))

    def _score(self, dialogues: Dialogues) -> tuple[float, NDArray[np.float32]]:
        probabilities = predict([self.model], dialogues, dialogues.scoring_batches)
        if not np.isfinite(probabilities).all():
            raise DivergedError(len(self.result.epochs) + 1, "a prediction is not a number")
        return self.metric(dialogues.split.labels, probabilities.argmax(1)), probabilities

    def _score_test(self) -> float:
        assert self.data.test, "a final unit needs the test split"
        self.model.load_state_dict(self._best_weights)
        test_f1, test = self._score(self.data.test)
        probabilities = {"dev": self._score(self.data.dev)[1], "test": test}
        self.outputs = Outputs(safetensors.torch.save(self._best_weights), probabilities)
        return test_f1
