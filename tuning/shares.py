"""What each trial gets of the machines. A machine is its Ray resources, such as {"CPU": 8, "GPU": 1}."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hcan.errors import UserError

Machines = Sequence[Mapping[str, float]]
RESOLUTION = 10_000  # Ray's smallest unit of a resource is 1/10,000
SMALLEST_GPU_SHARE = 0.01
MOST_TRIALS_PER_GPU = 8
CONTEXT_BYTES = 600e6  # what CUDA itself takes for each process
FRAGMENTATION = 1.25


@dataclass(frozen=True)
class Resources:
    """What the user asked for."""

    address: str | None = None
    device: str = "auto"
    gpus_per_trial: float | None = None
    concurrency: int | None = None
    threads: int = 1

    @property
    def insists_on_gpus(self) -> bool:
        return bool(self.gpus_per_trial) or self.device == "cuda"


@dataclass(frozen=True)
class Share:
    """What each trial gets."""

    cpus: float
    gpus: float
    threads: int
    device: str

    def __str__(self) -> str:
        gpu = f"{self.gpus:.3g} of a GPU and " if self.gpus else ""
        return f"{gpu}{self.threads} CPU thread{'s' * (self.threads > 1)}"

    def room_on(self, machines: Machines) -> int:
        return sum(min(_fit(machine.get("CPU", 0), self.cpus), self._gpu_room(machine)) for machine in machines)

    def _gpu_room(self, machine: Mapping[str, float]) -> int:
        return int(machine.get("GPU", 0)) * _fit(1, self.gpus) if self.gpus else RESOLUTION**2


def _fit(whole: float, part: float) -> int:
    return round(whole * RESOLUTION) // round(part * RESOLUTION)


def _rounded_down(amount: float) -> float:
    return max(math.floor(amount * RESOLUTION + 1e-6), 1) / RESOLUTION


def usable(machines: Machines, asked: Resources) -> tuple[Machines, bool]:
    """The machines that trials can run on, and whether they use GPUs there. Refuses what none of them can give."""
    gpus = asked.gpus_per_trial
    if (gpus and asked.device == "cpu") or (gpus == 0 and asked.device == "cuda"):
        raise UserError(f"--device {asked.device} and --gpus-per-trial {gpus:g} contradict each other. Drop one.")
    if gpus and gpus < SMALLEST_GPU_SHARE:
        raise UserError(f"--gpus-per-trial {gpus:g} is too small for a trial. Give at least {SMALLEST_GPU_SHARE}.")
    with_gpus = [machine for machine in machines if machine.get("GPU", 0) >= 1 and machine.get("CPU")]
    if asked.insists_on_gpus and not with_gpus:
        raise UserError(
            "Trials ask for a GPU, and Ray has none, running or launchable. "
            "Check CUDA_VISIBLE_DEVICES or the cluster's file, or use --device cpu."
        )
    on_gpus = bool(with_gpus) and gpus != 0 and asked.device != "cpu"
    fitting = [machine for machine in (with_gpus if on_gpus else machines) if machine.get("CPU", 0) >= asked.threads]
    if not fitting:
        kind = "machine with a GPU" if on_gpus else "machine"
        raise UserError(f"No {kind} has the {asked.threads} CPUs that a trial asks for. Lower --threads.")
    return fitting, on_gpus


def default_gpu_share(machines: Machines, asked: Resources, memory_share: float, at_once: float) -> float:
    """As many trials to a card as have memory and CPUs. Ray fills one card first, so few trials get larger shares.

    `memory_share` is the part of a card that the largest trial takes, and `at_once` how many there are to run.
    """
    by_cpus = min(machine["CPU"] / machine["GPU"] for machine in machines) / asked.threads
    spread = at_once / sum(machine["GPU"] for machine in machines)
    wanted = math.ceil(min(spread, MOST_TRIALS_PER_GPU))
    most = min(1 / memory_share, math.inf if asked.concurrency else by_cpus)
    return _rounded_down(1 / max(int(min(wanted, most)), 1))


def memory_share(tensor_bytes: float, card_bytes: float) -> float:
    return (CONTEXT_BYTES + FRAGMENTATION * tensor_bytes) / card_bytes


def share_out(machines: Machines, asked: Resources, gpus: float) -> Share:
    """A GPU has only so many shares, but trials may crowd the CPUs."""
    if gpus:
        gpus = _rounded_down(gpus)
        cpus = min(machine["CPU"] / (int(machine["GPU"]) * _fit(1, gpus)) for machine in machines)
    else:
        room = Share(asked.threads, 0, asked.threads, "cpu").room_on(machines)
        cpus = asked.threads / math.ceil((asked.concurrency or room) / room)
    return Share(_rounded_down(min(cpus, asked.threads)), gpus, asked.threads, asked.device if gpus else "cpu")
