"""Starting or joining Ray, and sharing out what it has. Import this before Ray: it reads its settings on import."""

import logging
import math
import os
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from unittest import mock

from hcan.errors import UserError

DEFAULT_GPU_SHARE = 0.25
# Ray's smallest unit of a resource is 1/10,000.
RESOLUTION = 10_000


@dataclass(frozen=True)
class Resources:
    """What the user asked for."""

    address: str | None = None
    device: str = "auto"
    gpus_per_trial: float | None = None
    concurrency: int | None = None
    threads: int = 1


@dataclass(frozen=True)
class Share:
    """What each trial gets."""

    slots: int  # trials at once
    cpus: float
    gpus: float
    threads: int
    device: str

    def __str__(self) -> str:
        gpu = f"{self.gpus:g} of a GPU and " if self.gpus else ""
        return f"{self.slots} at a time, each with {gpu}{self.threads} CPU thread{'s' * (self.threads > 1)}"


@contextmanager
def connect(resources: Resources) -> Iterator[Share]:
    """Join the cluster if there is one, and otherwise run a private Ray for as long as the block does."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="disabled://")
    address = resources.address or os.environ.get("RAY_ADDRESS") or _cluster_on_this_machine() or "local"
    os.environ["RAY_ADDRESS"] = address  # parts of Ray read the variable and not the argument
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        _start_private() if address == "local" else _join(address)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray puts in its own, which prints a crash report
        import ray

        yield share_out([node["Resources"] for node in ray.nodes() if node["Alive"]], resources)
    finally:
        import ray

        ray.shutdown()  # stops only what this process started


def _cluster_on_this_machine() -> str | None:
    """`ray start` leaves its address in a file, and the file outlives a crash."""
    note = Path(os.environ.get("RAY_TMPDIR") or gettempdir(), "ray", "ray_current_cluster")
    address = note.read_text().strip() if os.access(note, os.R_OK) else None
    return address if address and _answers(address) else None


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


def _start_private() -> None:
    # The first keeps Ray on loopback. With a token of our own, Ray writes none into the user's home.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray._private.node import Node

    # Even with the dashboard off, its process starts and asks cloud metadata addresses. Trials do not need it.
    with mock.patch.object(Node, "start_api_server"):
        ray.init("local", include_dashboard=False, logging_level=logging.CRITICAL, log_to_driver=False)


def _join(address: str) -> None:
    import ray

    if address != "auto" and not _answers(address):  # Ray itself would keep trying for minutes
        raise UserError(f"No Ray cluster answers at {address}. Give its head as HOST:PORT, or `local` to start one.")
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise UserError(f"Could not join the Ray cluster at {address}: {error}") from None


def share_out(nodes: list[dict[str, float]], asked: Resources) -> Share:
    gpus = asked.gpus_per_trial
    if (gpus and asked.device == "cpu") or (gpus == 0 and asked.device == "cuda"):
        raise UserError(f"--device {asked.device} and --gpus-per-trial {gpus:g} contradict each other. Drop one.")
    with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU")]
    if gpus is None:
        gpus = DEFAULT_GPU_SHARE if asked.device == "cuda" or (with_gpus and asked.device == "auto") else 0
    if gpus and not with_gpus:
        raise UserError("Trials ask for a GPU, and Ray has none. Check CUDA_VISIBLE_DEVICES, or use --device cpu.")

    if gpus:
        per_node = [(int(node["GPU"]) * int(1 / gpus + 1e-9), node["CPU"]) for node in with_gpus]
    else:
        per_node = [(int(node["CPU"] // asked.threads), node["CPU"]) for node in nodes if node.get("CPU")]
    if not (room := sum(slots for slots, _ in per_node)):
        raise UserError(f"No machine has the {asked.threads} CPUs that a trial asks for. Lower --threads.")
    # A GPU has only so many shares, but trials may crowd the CPUs.
    slots = min(asked.concurrency or room, room) if gpus else asked.concurrency or room
    crowding = math.ceil(slots / room)
    cpus = min(asked.threads, *(cores / (count * crowding) for count, cores in per_node if count))
    return Share(
        slots, math.floor(cpus * RESOLUTION) / RESOLUTION, gpus, asked.threads, asked.device if gpus else "cpu"
    )
