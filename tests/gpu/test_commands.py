import json

import numpy as np
import pytest
import torch

import hcan
from tests.helpers import run
from tests.tuning.conftest import Workspace
from tuning.shares import CONTEXT_BYTES, SMALLEST_GPU_SHARE

pytestmark = pytest.mark.gpu


def test_trials_share_the_card_and_their_model_works_on_a_cpu(tmp_path, feature_file):
    workspace = Workspace.create(tmp_path, feature_file)
    workspace.search("--concurrency", 4, "--gpus-per-trial", 0.25)
    results = [record.result for record in workspace.study.records]
    assert {(it.environment["device"], it.environment["gpu_share"]) for it in results} == {("cuda", "0.25")}
    assert {result.status for result in results} <= {"finished", "pruned"}

    for live in False, True:
        rows = [hcan.load(workspace.folder, device).predict(feature_file, live=live) for device in ("cuda", "cpu")]
        np.testing.assert_allclose(*([row["p_calm"] for row in each] for each in rows), atol=1e-4)


def test_a_run_that_overflows_its_share_gets_a_larger_one(tmp_path, feature_file):
    card_bytes = torch.cuda.get_device_properties(0).total_memory
    share = max((CONTEXT_BYTES + 1e9) / card_bytes, SMALLEST_GPU_SHARE)  # it needs over 1 GB
    options = f"--dataset {feature_file} --config paper --set train.epochs=1 --seeds 1 --concurrency 1".split()
    ended = run("tuning.retrain", *options, "--gpus-per-trial", share, "--json", cwd=tmp_path)
    assert "ran out of GPU memory" in ended.stderr
    assert len(json.loads(ended.stdout)["test_f1"]) == 1
