"""A real `ray up` on three test hosts with separate disks and no route out. The GPUs are logical."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import yaml

from tests.infra.conftest import ROOT
from tests.tuning.processes import free_port, page, started, wait_until
from tuning.study import Study

pytestmark = pytest.mark.slow
HEAD, *WORKERS = ADDRESSES = "192.0.2.10", "192.0.2.11", "192.0.2.12"
TRIALS, SEEDS = 60, 2
LOGIN = f"""
export PYTHON={Path(sys.base_prefix, "bin/python3")}
export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/wheels
"""


@pytest.fixture
def hosts(tmp_path, laptop):
    """By address, the process whose death is the host's. Virtualenvs stay in build/, so that a second run is quick."""
    laptop("mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f .ssh/hcan", laptop.home)
    laptop("ip link add lan type bridge && ip address add 192.0.2.1/24 dev lan && ip link set lan up")
    with ExitStack() as exits:
        exits.callback(laptop, "ip link delete lan")
        processes = {}
        for number, address in enumerate(ADDRESSES):
            disk, venv = tmp_path / f"host{number}", ROOT / "build/hosts" / str(number)
            for folder in disk / "home/.ssh", venv:
                folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(laptop.home / ".ssh/hcan.pub", disk / "home/.ssh/authorized_keys")
            gpu = """export RAY_OVERRIDE_RESOURCES='{"CPU": 1, "GPU": 1}'\n""" * (address in WORKERS)
            (disk / "home/.bashrc").write_text(LOGIN + gpu)
            own = "--net --pid --mount --uts --ipc --fork --mount-proc --kill-child".split()  # noqa: SIM905
            script = [Path(__file__).with_name("host.sh"), disk, venv, ROOT / "build/wheels", address, ROOT]
            host = processes[address] = exits.enter_context(started(["unshare", *own, "bash", *script]))
            wait_until(psutil.Process(host.pid).children)
            laptop(f"ip link add port{number} master lan up type veth peer name eth0 netns {host.pid}")
            wait_until(lambda address=address: is_open(address, 22), 20)
        yield processes


def is_open(address, port):
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((address, port)) == 0


def test_from_ray_up_to_results_at_home(laptop, hosts, tmp_path, make_encoder):
    config = yaml.safe_load((ROOT / "infra/on_premises.yaml").read_bytes())
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(laptop.home / ".ssh/hcan")}
    (file := laptop.home / "cluster.yaml").write_text(yaml.safe_dump(config))
    (space := laptop.home / "space.yaml").write_text("loss.alpha: {low: 0, high: 1}\ntrain.epochs: 12")
    laptop(f"ray up -y {file}")
    laptop(f"ray rsync-up {file} {make_encoder()}/ encoder && ray rsync-up {file} {space} space.yaml")
    assert "via" not in laptop(f"ray exec {file} 'ip route'")

    search = f"python -m tuning.search --dataset demo --encoder encoder --space space.yaml --trials {TRIALS}"
    laptop(f"ray exec {file} --tmux '{search} --seeds {SEEDS} >log 2>&1; echo $? >status'")
    home = tmp_path / "host0/home"
    wait_until(lambda: "Trials run" in read(home / "log") or read(home / "status"), 900)
    wait_until(lambda: len(trials_by_node(home)) == 2 or read(home / "status"), 300)
    assert set(trials_by_node(home)) == set(WORKERS), read(home / "log")
    hosts[WORKERS[0]].kill()
    laptop(f"python -m tuning.fetch {file}", laptop.home)  # midway
    assert wait_until(lambda: read(home / "status"), 600) == "0\n", read(home / "log")
    print(log := read(home / "log"))
    assert any(f"Encoding on {worker}" in log for worker in WORKERS)
    assert "lost its worker, and starts again" in log

    for port, text in (5000, b"MLflow"), (8265, b"Ray Dashboard"):
        assert not is_open(HEAD, port)
        key, local = config["auth"]["ssh_private_key"], free_port()
        tunnel = f"ssh -N -i {key} -o StrictHostKeyChecking=no -o UserKnownHostsFile={os.devnull}"
        with started([*tunnel.split(), "-L", f"{local}:localhost:{port}", f"root@{HEAD}"]):
            assert text in wait_until(lambda local=local: page(f"http://127.0.0.1:{local}"), 60)
            if port == 5000:
                assert_shows_everything(f"http://127.0.0.1:{local}")

    laptop(f"python -m tuning.fetch {file}", laptop.home)
    laptop(f"ray down -y {file}")
    (folder,) = laptop.home.glob("runs/demo/*")
    results = [record.result for record in Study(folder).records]
    assert len(results) == TRIALS + 9 + 2 * SEEDS
    assert {result.status for result in results} <= {"finished", "pruned"}
    assert len({result.unit.key for result in results}) == len(results)
    assert {result.environment["node"] for result in results} == set(WORKERS)
    with started(["mlflow", "ui", "--port", port := free_port()], cwd=laptop.home, stderr=subprocess.DEVNULL):
        wait_until(lambda: page(f"http://127.0.0.1:{port}/health"))
        assert_shows_everything(f"http://127.0.0.1:{port}")

    laptop(f"ray up -y {file} && ray up -y {file}")  # the second replaces a Ray that is running
    assert " finished " in laptop(f"ray exec {file} 'python -m tuning.status'")
    assert laptop(f"ray exec {file} 'pgrep -cx gcs_server >count'") and read(home / "count") == "1\n"


def read(path):
    return path.read_text() if path.exists() else ""


def trials_by_node(home):
    records = [json.loads(path.read_bytes()) for path in home.glob("runs/demo/*/results/*.json")]
    return Counter(record["result"]["environment"]["node"] for record in records)


def assert_shows_everything(server):
    """Through the calls that the UI makes."""
    from mlflow import MlflowClient

    client = MlflowClient(server)
    runs = client.search_runs([client.get_experiment_by_name("demo").experiment_id])
    assert len(runs) == TRIALS + 9 + 2 * SEEDS + 4
    assert {run.info.status for run in runs} <= {"FINISHED", "KILLED"}
    (parent,) = [run for run in runs if "hcan.files" in run.data.tags]
    for name in "best.yaml", "report.html", "model/weights.safetensors", "model/encoder/model.safetensors":
        assert page(f"{server}/get-artifact?run_uuid={parent.info.run_id}&path={name}")
