import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def isolated():
    """`ray up` and `ray down` kill every Ray that they see, and stock Ray asks cloud metadata addresses."""
    if os.getppid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("runs only through `make cluster-test`, which gives it its own network and process table")


@pytest.fixture
def laptop(tmp_path, isolated, monkeypatch):
    """Runs a line of the manual from the checkout, with a home of its own, and returns what it printed."""
    (home := tmp_path / "laptop").mkdir()
    monkeypatch.delenv("RAY_ADDRESS")
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for name, value in {"HOME": home, "TMPDIR": home, "RAY_USAGE_STATS_ENABLED": 0}.items():
        monkeypatch.setenv(name, str(value))

    def shell(line, cwd=ROOT, fails=False):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(line, shell=True, cwd=cwd, text=True, timeout=1500, **pipes)
        assert (done.returncode != 0) == fails, done.stdout
        return done.stdout

    shell.home = home
    return shell
