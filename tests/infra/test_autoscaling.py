"""Ray's own autoscaler, with its provider that starts each machine as processes here."""

import json

import psutil
import pytest

from tests.tuning.conftest import TRIALS, Workspace
from tests.tuning.processes import wait_until

pytestmark = pytest.mark.slow
HEAD_ID = "f" * 51 + "00000"
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
CONFIG = {
    "cluster_name": "fake",
    "max_workers": 2,
    "idle_timeout_minutes": 0.2,
    "provider": {"type": "external", "module": PROVIDER, "head_node_id": HEAD_ID, "launch_multiple": True}
    | dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 2},
    },
    "auth": {},
    "file_mounts": {},
    **{key: [] for key in ("cluster_synced_files", "initialization_commands", "setup_commands")},
    **{f"{kind}_{step}_commands": [] for kind in ("head", "worker") for step in ("setup", "start_ray")},
}


def machines():
    return sum(it.info == {"name": "raylet", "status": "sleeping"} for it in psutil.process_iter(["name", "status"]))


def test_gpu_workers_scale_from_zero_and_back_while_the_heads_cpus_stay_idle(laptop, feature_file, monkeypatch):
    (laptop.home / "cluster.json").write_text(json.dumps(CONFIG))
    (laptop.home / "ray_bootstrap_config.yaml").write_text("{}")  # without it Ray asks cloud metadata addresses
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    settings = {"RAY_FAKE_CLUSTER": 1, "RAY_enable_autoscaler_v2": 1, "AUTOSCALER_UPDATE_INTERVAL_S": 1}
    settings |= {"RAY_CLOUD_INSTANCE_ID": HEAD_ID, "RAY_NODE_TYPE_NAME": "ray.head.default"}
    for name, value in {
        "TMPDIR": "/tmp",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "test",
    }.items():
        monkeypatch.setenv(name, str(value))
    start = "ray start --head --num-cpus 2 --include-dashboard false --autoscaling-config cluster.json"
    laptop(f"{' '.join(f'{name}={value}' for name, value in settings.items())} {start} >start.log 2>&1", laptop.home)
    try:
        workspace = Workspace.create(laptop.home, feature_file)
        log = workspace.search("--concurrency", 2, "--gpus-per-trial", 1).stderr
        assert "Waiting for a GPU worker" in log
        assert "1 at a time (up to 2 as workers join), each with 1 of a GPU" in log
        assert len(workspace.study.trials) == TRIALS
        assert {record.result.environment["gpu_share"] for record in workspace.study.records} == {"1"}
        assert machines() > 1
        wait_until(lambda: machines() == 1)
    finally:
        laptop("ray stop --force")
