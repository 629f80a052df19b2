import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from hcan.data.dataset import Dataset
from tests.helpers import require, run, run_json
from tests.tuning.script import PLAN as SCRIPTED_PLAN
from tests.tuning.script import Script
from tuning import clock
from tuning.session import Session
from tuning.study import Study, open_study

SPACE = """
model.width: {choice: [4, 8]}
model.lstm_layers: {choice: [1, 2]}
loss.alpha: {low: 0.01, high: 1, log: true}
train.lr: {low: 1e-4, high: 0.05, log: true}
train.batch_size: 8
train.epochs: 6
"""
TRIALS = 10  # enough for the sampler to leave its random start


@dataclass
class Workspace:
    """A folder in which a user runs commands on the toy data."""

    path: Path

    @classmethod
    def create(cls, path, feature_file, space=SPACE):
        shutil.copy(feature_file, path / "toy.parquet")
        (path / "space.yaml").write_text(space)
        return cls(path)

    def arguments(self, *extra):
        fixed = "--dataset toy.parquet --space space.yaml --seeds 2 --concurrency 1"
        return "tuning.search", *fixed.split(), "--trials", TRIALS, *extra

    def search(self, *extra, **options):
        return run(*self.arguments(*extra), cwd=self.path, **options)

    def ablate_arguments(self, *extra):
        return "tuning.ablate", "--dataset", "toy.parquet", "--plan", "plan.yaml", *extra

    def ablate(self, *extra):
        return run_json(*self.ablate_arguments(*extra), cwd=self.path)

    @property
    def folder(self):
        return self.path / "runs/toy/features"

    @property
    def study(self):
        return Study(self.folder)

    def validation_history(self):
        """All that a search did, apart from times and test scores."""
        results = ((record.name, record.result) for record in self.study.records)
        return sorted((name, it.unit.config.key, it.status, it.curve, it.best_epoch) for name, it in results)

    def assert_ended_like(self, other):
        assert self.validation_history() == other.validation_history()
        assert (self.folder / "best.yaml").read_bytes() == (other.folder / "best.yaml").read_bytes()
        ours, theirs = (
            sorted((run.data.tags["stage"], run.info.status) for run in it.mlflow_runs()[1]) for it in (self, other)
        )
        assert ours == theirs

    def mlflow_runs(self, store="mlflow.db", experiment="toy"):
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{self.path / store}")
        found = client.get_experiment_by_name(experiment).experiment_id
        return client, client.search_runs([found], order_by=["metrics.dev_f1 DESC"])


@pytest.fixture
def workspace(tmp_path, feature_file):
    return Workspace.create(tmp_path, feature_file)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, feature_file):
    """One whole search, which tests only read."""
    workspace = Workspace.create(tmp_path_factory.mktemp("finished"), feature_file)
    done = workspace.search("--json")
    workspace.answer, workspace.log = json.loads(done.stdout), done.stderr
    return workspace


@pytest.fixture
def copied(workspace, finished):
    """That study as a colleague would receive it, without its MLflow store."""
    shutil.copytree(finished.path / "runs", workspace.path / "runs")
    return workspace


HOSTILE = "=<img src=x onerror=alert(1)> 50% a_b & $x$ | \\input{y} #~^ λ--σ"
PLAN = f"""
no_ece: {{model.ece: false}}
'{HOSTILE}': {{model.eae: false}}
'[alpha]': {{loss.alpha: [0, 2]}}
"""


@pytest.fixture(scope="session")
def ablated(tmp_path_factory, feature_file, finished):
    """That study after an ablation on three seeds, which tests only read."""
    workspace = Workspace.create(tmp_path_factory.mktemp("ablated"), feature_file)
    shutil.copytree(finished.path / "runs", workspace.path / "runs")
    (workspace.path / "plan.yaml").write_text(PLAN)
    workspace.answer = workspace.ablate("--seeds", 3)
    return workspace


@pytest.fixture
def script(tmp_path, feature_file, monkeypatch):
    opened = open_study(tmp_path, Dataset(str(feature_file)), SCRIPTED_PLAN.space.base, "cpu")
    pool, tracker = SimpleNamespace(slots=1, await_machines=lambda: 0), SimpleNamespace(notify=lambda: None)
    script = Script(Session(opened, SimpleNamespace(pool=pool), tracker, 0))
    pool.run = script.run
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: script.now))
    return script


@pytest.fixture
def one_gpu():
    """An environment in which Ray has a logical GPU."""
    env = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "RAY_AUTH_TOKEN": "test"}
    del env["CUDA_VISIBLE_DEVICES"]
    return env


@pytest.fixture(scope="session")
def namespaces():
    has_tools = all(map(shutil.which, ["unshare", "ip", "strace"]))
    works = has_tools and subprocess.run(["unshare", "-rn", "true"]).returncode == 0
    require(works, "needs user namespaces, iproute2 and strace")
