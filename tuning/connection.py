"""Starting or joining Ray. Connect before importing Ray: it reads its settings on import."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from unittest import mock

from hcan.errors import UserError

PRIVATE = "local"


def find_address(asked: str | None) -> str:
    return asked or os.environ.get("RAY_ADDRESS") or _cluster_on_this_machine() or PRIVATE


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join a cluster, or run a private Ray for as long as the block does."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="disabled://")
    os.environ["RAY_ADDRESS"] = address  # parts of Ray read the variable and not the argument
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        _start_private() if address == PRIVATE else _join(address)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray puts in its own, which prints a crash report
        yield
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

    # Even with the dashboard off, its process starts and asks cloud metadata addresses. Trials need neither it, nor
    # the autoscaler, the log relay or the dashboard's agent, each of which takes a second to start.
    unneeded = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), mock.DEFAULT)
    as_if_minimal = mock.patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError())
    with mock.patch.multiple(Node, **unneeded), as_if_minimal:
        ray.init(PRIVATE, include_dashboard=False, logging_level=logging.CRITICAL, log_to_driver=False)


def _join(address: str) -> None:
    import ray

    if address != "auto" and not _answers(address):  # Ray itself would keep trying for minutes
        raise UserError(f"No Ray cluster answers at {address}. Give its head as HOST:PORT, or `local` to start one.")
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise UserError(f"Could not join the Ray cluster at {address}: {error}") from None
