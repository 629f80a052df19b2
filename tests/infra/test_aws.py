"""ray_cluster.yaml against moto, an imitation of AWS on loopback. Its instances run nothing, so ssh is a stand-in."""

import json
import os
import re
import shutil
import subprocess
import sys

import boto3
import pytest

from tests.infra.conftest import ROOT
from tests.infra.test_files import AWS
from tests.tuning.processes import free_port, page, started, wait_until, watched

pytestmark = pytest.mark.slow
SSH = '#!/bin/sh\nfor last; do :; done; echo "$last" >>"$HOME/commands"\n'
# Keeps the config that `ray up` sends to the head.
RSYNC = """#!/bin/bash
case "${@: -1}" in *ray_bootstrap_config.yaml) cp "${@: -2:1}" ~/ray_bootstrap_config.yaml ;; esac
echo "$*" >~/last_rsync
"""


@pytest.fixture
def ec2(laptop, monkeypatch):
    port, region = free_port(), AWS["provider"]["region"]
    (programs := laptop.home / "bin").mkdir()
    for name, text in ("ssh", SSH), ("rsync", RSYNC):
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)
    settings = {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with started([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], stderr=subprocess.DEVNULL):
        wait_until(lambda: page(settings["AWS_ENDPOINT_URL"] + "/moto-api/"))
        yield boto3.Session().resource("ec2", region)


def instances(ec2, kind):
    return list(ec2.instances.filter(Filters=[{"Name": "tag:ray-node-type", "Values": [kind]}]))


def test_it_provisions_a_head_launches_spot_gpus_on_demand_and_keeps_the_head(laptop, ec2, feature_file):
    laptop("ray up -y ray_cluster.yaml")
    (head,) = instances(ec2, "head")
    assert not instances(ec2, "worker")
    assert "infra/install.sh" in (laptop.home / "commands").read_text()
    rules = ec2.SecurityGroup(head.security_groups[0]["GroupId"]).ip_permissions
    assert [(rule["FromPort"], rule["ToPort"]) for rule in rules if rule["IpRanges"]] == [(22, 22)]
    assert [disk["Ebs"]["DeleteOnTermination"] for disk in head.block_device_mappings] == [False]

    assert "no study" in laptop("python -m tuning.fetch ray_cluster.yaml --to ~/fetched", fails=True)
    assert re.search(
        rf"-i \S+\.pem .* ubuntu@{head.public_ip_address}:runs/ ", (laptop.home / "last_rsync").read_text()
    )

    # This machine plays the head, with the config and the start commands that `ray up` gave the real one.
    shutil.copy(next(laptop.home.glob(".ssh/*.pem")), laptop.home / "ray_bootstrap_key.pem")
    for target, source in AWS["file_mounts"].items():
        (link := laptop.home / target.removeprefix("~/")).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(ROOT / source)
    lines = [line for line in (laptop.home / "commands").read_text().splitlines() if "RAY_CLOUD_INSTANCE_ID" in line]
    assert len(lines) == len(AWS["head_start_ray_commands"])
    (laptop.home / ".bashrc").touch()
    for line in lines:
        laptop(f"TMPDIR=/tmp RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 bash -c {line}", laptop.home)
    kinds = json.loads((laptop.home / "ray_bootstrap_config.yaml").read_bytes())["available_node_types"]
    assert kinds["gpu"]["node_config"]["ImageId"] == head.image_id

    env = {"RAY_AUTH_MODE": "token", "TMPDIR": "/tmp"}
    with watched("tuning.search", "--dataset", feature_file, "--threads", 9, cwd=laptop.home, env=env) as search:
        search.ends(1)
    assert "No machine with a GPU has the 9 CPUs" in search.log
    with watched("tuning.search", "--dataset", feature_file, cwd=laptop.home, env=env) as search:
        search.until("Waiting for a GPU worker")
        (worker,) = wait_until(lambda: instances(ec2, "worker"))
    assert (worker.instance_type, worker.instance_lifecycle, worker.image_id) == ("g5.2xlarge", "spot", head.image_id)
    assert not list(laptop.home.glob("runs/*/*/results/*"))

    laptop("TMPDIR=/tmp ray stop --force; ray down -y ray_cluster.yaml")
    assert [it.state["Name"] for it in instances(ec2, "head")] == ["stopped"]
    assert "running" not in [it.state["Name"] for it in instances(ec2, "worker")]
    assert "run `ray up` first" in laptop("python -m tuning.fetch ray_cluster.yaml --to ~/fetched", fails=True)
    laptop("ray up -y ray_cluster.yaml")
    assert [(it.id, it.state["Name"]) for it in instances(ec2, "head")] == [(head.id, "running")]
