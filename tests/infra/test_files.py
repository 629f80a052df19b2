import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.infra.conftest import ROOT

AWS, OWN = (yaml.safe_load((ROOT / name).read_bytes()) for name in ("ray_cluster.yaml", "infra/on_premises.yaml"))


@pytest.mark.parametrize("config", [AWS, OWN], ids=["aws", "on premises"])
def test_ray_accepts_the_file_and_adds_no_commands_of_its_own(config):
    validate_config(prepared := prepare_config(config))
    assert prepared["head_setup_commands"] == prepared["worker_setup_commands"] == config["setup_commands"]
    assert "ray stop" not in str(prepared)
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())


def test_both_files_set_a_machine_up_alike():
    for key in "auth_mode", "file_mounts", "rsync_exclude", "setup_commands", "worker_start_ray_commands":
        assert AWS[key] == OWN[key]
    assert OWN["head_start_ray_commands"][-1].endswith(f" {AWS['head_start_ray_commands'][-1]}")
