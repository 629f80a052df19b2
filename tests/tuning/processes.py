"""Commands and servers that a test starts, watches and kills."""

import os
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from tests.helpers import command_line

HUNG_SECONDS = 240


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def page(address):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as answer:
        return answer.read()


def title(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@contextmanager
def started(line, **options):
    """In a session of its own, as at a terminal. Whatever is left of it at the end is killed."""
    with subprocess.Popen(list(map(str, line)), start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            kill_all(process)


def kill_all(leader):
    for survivor in members(leader):
        with suppress(psutil.NoSuchProcess):
            survivor.kill()


def members(leader):
    found = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError):
            found += [process] * (os.getsid(process.pid) == leader.pid and bool(is_alive(process)))
    return found


class Watched:
    def __init__(self, process):
        self.process, self.log = process, ""

    def until(self, text):
        for line in self.process.stderr:
            self.log += line
            if text in line:
                return
        raise AssertionError(f"It ended without saying {text!r}:\n{self.log}")

    def ends(self, status=0):
        # After a SIGKILL, Ray's agents and any half-started worker go on trying to reach their server. They hold the
        # pipe open meanwhile, so its end says nothing of the command's.
        idle = ("Agent", "default_worker.py") * (status == -signal.SIGKILL)
        with ThreadPoolExecutor(1) as reader:
            rest = reader.submit(self.process.stderr.read)
            self.process.wait()
            try:
                wait_until(lambda: all(any(name in title(it) for name in idle) for it in members(self.process)), 20)
            finally:
                kill_all(self.process)
            self.log += rest.result()
        assert self.process.returncode == status, self.log
        assert "Traceback" not in self.log, self.log


@contextmanager
def watched(*arguments, cwd, env=None):
    options = {"cwd": cwd, "env": os.environ | (env or {}), "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with started(command_line(*arguments), **options) as process:
        (deadline := threading.Timer(HUNG_SECONDS, kill_all, [process])).start()
        try:
            yield Watched(process)
        finally:
            deadline.cancel()
