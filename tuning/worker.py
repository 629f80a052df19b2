"""The Ray Tune trial: it trains the unit it is sent, an epoch a step. The actor and its features serve many units."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ray import tune

from hcan.data.splits import Splits
from hcan.errors import UserError
from hcan.unit import Outputs, Result, Unit

if TYPE_CHECKING:
    from hcan.training import Resident, Training


@dataclass(frozen=True)
class Report:
    result: Result
    outputs: Outputs | None = None


def not_started(unit: Unit) -> Result:
    return Result(unit=unit, started=time.time(), ended=time.time())


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], splits: Splits, threads: int, device: str) -> None:  # type: ignore[override]
        self.splits, self.threads, self.device = splits, threads, device
        self.reset_config(config)

    @cached_property
    def data(self) -> "Resident":
        # Imported here because the driver imports this module, and has no use for torch.
        import torch

        from hcan.environment import choose_device
        from hcan.training import Resident

        torch.set_num_threads(self.threads)
        return Resident.of(self.splits, choose_device(self.device))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.unit: Unit = new_config["order"].unit
        self.training: Training | None = None
        return True

    def step(self) -> dict[str, Any]:
        from hcan.training import Training

        try:
            self.training = self.training or Training(self.unit, self.data)
            report = Report(self.training.step(), self.training.outputs)
        except Exception as error:  # a failure is a result too, and the actor lives on
            reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            result = self.training.result if self.training else not_started(self.unit)
            report = Report(result.stopped("failed", reason))
        # Tune keeps every trial's last step. The driver takes the report out of this list, so no weights pile up.
        return {"report": [report]}
