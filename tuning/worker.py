"""The Ray Tune trial: it trains the unit it is sent, an epoch a step. The actor and its features serve many units."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from hcan.errors import UserError
from hcan.plugins import Sources, receive
from hcan.unit import Outputs, Result, Unit
from tuning.machines import require_code
from tuning.shares import CONTEXT_BYTES, SMALLEST_GPU_SHARE, Share

if TYPE_CHECKING:
    from hcan.training import Resident, Training


@dataclass(frozen=True, repr=False)
class Order:
    """One object, so that Tune does not take it apart. With no unit, a new worker only gets ready."""

    unit: Unit | None
    share: Share


@dataclass(frozen=True)
class Report:
    result: Result | None = None
    outputs: Outputs | None = None
    out_of_memory: bool = False


def not_started(unit: Unit) -> Result:
    return Result(unit=unit, started=time.time(), ended=time.time())


class Worker(tune.Trainable):
    """The driver imports this module and has no use for torch, so the methods import it."""

    def setup(self, config: dict[str, Any], sent: list[Any], code: str, backbones: dict[str, Sources]) -> None:  # type: ignore[override]
        require_code(code)
        receive(backbones)
        self.sent = sent  # references to the splits without test and, for final units, to the test split
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.order: Order = new_config["order"]
        self.training: Training | None = None
        return True

    @cached_property
    def data(self) -> "Resident":
        import torch

        from hcan.environment import choose_device
        from hcan.training import Resident

        share = self.order.share
        torch.set_num_threads(share.threads)
        if (device := choose_device(share.device)).type == "cuda" and share.gpus < 1:
            # Ray's shares cap nothing. This way the trial that overflows is the one that fails, and no neighbour.
            context = CONTEXT_BYTES / torch.cuda.get_device_properties(0).total_memory
            torch.cuda.set_per_process_memory_fraction(max(share.gpus - context, SMALLEST_GPU_SHARE / 10))
        splits, *test = ray.get(self.sent)
        return Resident.of(replace(splits, test=test[0]) if test else splits, device)

    def step(self) -> dict[str, Any]:
        report = self.train_epoch(self.order.unit) if self.order.unit else self.get_ready()
        # Tune keeps a trial's last step. The driver takes the report out of this list, so no weights pile up.
        return {"report": [report], "node_id": ray.get_runtime_context().get_node_id()}

    def get_ready(self) -> Report:
        from hcan.environment import is_out_of_gpu_memory

        try:
            _ = self.data
        except RuntimeError as error:
            if not is_out_of_gpu_memory(error):  # which the first unit meets again, and reports
                raise
        return Report()

    def train_epoch(self, unit: Unit) -> Report:
        from hcan.environment import free_gpu_memory, is_out_of_gpu_memory

        try:
            if not self.training:
                free_gpu_memory()  # what the unit before held
                self.training = self.begin(unit)
            return Report(self.training.step(), self.training.outputs)
        except Exception as error:  # a failure is a result too, and the actor lives on
            reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            out_of_memory = is_out_of_gpu_memory(error)
            if "CUDA error" in reason and not out_of_memory:  # this process would fail every unit from now on
                raise
        result, self.training = self.training.result if self.training else not_started(unit), None
        free_gpu_memory()
        if out_of_memory:
            reason = "It ran out of memory on a whole GPU. Lower model.width or train.batch_size."
        return Report(result.stopped("failed", reason), out_of_memory=out_of_memory)

    def begin(self, unit: Unit) -> "Training":
        from hcan.training import Training

        placement = {"node": ray.util.get_node_ip_address(), "gpu_share": f"{self.order.share.gpus:g}"}
        return Training(unit, self.data, placement)
