"""A cluster of several Ray nodes that come and go."""

import os
import subprocess
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np

from hcan.config import Config
from hcan.data.dataset import Dataset
from hcan.encoder.cache import prepare_features
from tests.tuning.conftest import Workspace
from tests.tuning.processes import started, wait_until, watched
from tuning.study import Study

HOST = """
import sys
from unittest import mock
import psutil, ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

with mock.patch.object(Node, "start_api_server"):
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
print("answer:", cluster.address, flush=True)
nodes = []
for line in sys.stdin:
    if line == "join\\n":
        nodes.append(cluster.add_node(num_cpus=1, num_gpus=1))
    if line == "lose\\n":
        raylet = psutil.Process(nodes.pop(0).all_processes["raylet"][0].process.pid)
        for process in [raylet, *raylet.children(recursive=True)]:
            process.kill()
    print("answer:", sum(node["Alive"] for node in cluster.global_state.node_table()), flush=True)
"""
SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "test",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_failure_threshold": "3",
}


@contextmanager
def hosted_cluster(tmp_path, **options):
    """Yields a function that gives the host an instruction and returns its answer."""
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    env |= SETTINGS | {"HCAN_CACHE_DIR": str(tmp_path / "their cache")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        TemporaryDirectory() as scratch,
        started([sys.executable, "-c", HOST], env=env | {"RAY_TMPDIR": scratch}, **pipes, **options) as host,
    ):

        def ask(instruction=None):
            if instruction:
                print(instruction, file=host.stdin, flush=True)
            return next(line for line in host.stdout if line.startswith("answer:")).split()[1]

        yield ask


def ran_side_by_side(study):
    trials = [record.result for record in study.trials]
    return any(one.started < other.started < one.ended for one in trials for other in trials)


def test_a_search_waits_for_a_machine_uses_one_that_joins_and_survives_losing_one(tmp_path, make_encoder, empty_cache):
    (tmp_path / "space.yaml").write_text("loss.alpha: {low: 0, high: 1}\nmodel.width: 8\ntrain.epochs: 2")
    encoder = {"encoder.model": str(make_encoder()), "encoder.epochs": 1}
    options = "--dataset demo --space space.yaml --trials 100 --seeds 1 --gpus-per-trial 1 --out study".split()  # noqa: SIM905
    options += [f"--set={key}={value}" for key, value in encoder.items()]
    with (
        hosted_cluster(tmp_path) as ask,
        watched("tuning.search", *options, "--address", ask(), cwd=tmp_path, env=SETTINGS) as search,
    ):
        search.until("Waiting for a worker to join")
        ask("join")
        search.until("Encoder epoch 1")
        search.until("Trials run 1 at a time")
        ask("join")
        wait_until(lambda: ran_side_by_side(Study(tmp_path / "study")))
        ask("lose")
        search.ends()
        assert ask("count") == "2"  # the command has left the cluster running

    study = Study(tmp_path / "study")
    assert "and starts again" in search.log
    assert [record.result.status for record in study.records] == ["finished"] * (100 + 9 + 2)
    assert len({record.result.unit.key for record in study.records}) == len(study.records)
    assert {run.info.status for run in Workspace(tmp_path).mlflow_runs(experiment="demo")[1]} == {"FINISHED"}

    assert "Encoding on " in search.log  # only a worker says this
    assert study.features.origin["encoder"]["model"] == encoder["encoder.model"]
    assert (study.folder / "model/encoder/model.safetensors").exists()
    for entry in empty_cache.glob("features/*/"):
        entry.rename(entry.with_name("set aside"))
    local = prepare_features(Dataset("demo"), Config(encoder=study.header.encoder))
    np.testing.assert_allclose(study.features.vectors, local.vectors, atol=0.02)
