"""What a connected Ray has, and what its autoscaler could add."""

import json
import time
from pathlib import Path

import psutil
import ray

from hcan.console import say
from hcan.errors import UserError
from hcan.files import code_version, read_yaml
from tuning.shares import RESOLUTION, Machines

TRACE = 1 / RESOLUTION  # of a resource: enough to land on a machine that has it
PATIENCE_SECONDS = 30  # with no worker at all, before that is worth saying


def running() -> Machines:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def is_running(node_id: str) -> bool:
    return any(node["Alive"] and node["NodeID"] == node_id for node in ray.nodes())


def launchable() -> Machines:
    """The cluster at its largest, head included. Empty where it does not scale, or does not say to what."""
    on_head = ray.remote(_autoscaler_config).options(num_cpus=0, resources={"node:__internal_head__": TRACE})
    config = json.loads(ray.get(on_head.remote()))
    return [
        kind.get("resources", {})
        for name, kind in config.get("available_node_types", {}).items()
        for _ in range(
            (name == config["head_node_type"]) + min(kind.get("max_workers", 0), config.get("max_workers", 0))
        )
    ]


def _autoscaler_config() -> str:
    """Ray offers no call for it, and a file in the usual place may be left from another cluster."""
    session = ray.get_runtime_context().get_session_name()
    for process in psutil.process_iter(["cmdline"]):
        options = dict(word.partition("=")[::2] for word in process.info["cmdline"] or [])
        if session in options.get("--logs-dir", "") and (path := options.get("--autoscaling-config")):
            return json.dumps(read_yaml(Path(path).expanduser()))
    return "{}"


def await_one(with_gpu: bool) -> None:
    """The request is what makes an autoscaler launch one."""
    ray.get(ray.remote(lambda: None).options(num_cpus=TRACE, num_gpus=TRACE * with_gpu, max_retries=-1).remote())


def card_bytes() -> tuple[int | None, float]:
    """The memory of a GPU, or None if PyTorch cannot use it, and the seconds that went on waiting for a free one."""
    answer = ray.remote(num_cpus=0, num_gpus=TRACE, max_calls=1)(_card_bytes).remote()  # its process must not stay
    start = time.monotonic()
    if not (was_free := ray.wait([answer], timeout=PATIENCE_SECONDS)[0]):
        say("Waiting for the cluster to have a GPU free. `ray status` shows who has them.")
    return ray.get(answer), 0 if was_free else time.monotonic() - start


def _card_bytes() -> int | None:
    import torch

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else None


def require_code(version: str) -> None:
    """Call this on a worker: other code there would give results that the study takes for this one's."""
    if code_version() != version:
        raise UserError(
            f"{ray.util.get_node_ip_address()} has hcan {code_version()}, and this command has {version}. "
            "Put the same code on every machine, as `ray up` does, and run the command again."
        )
