"""A disturbed search ends as an undisturbed one does."""

import os
import random
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import command_line, run, run_json
from tests.tuning.conftest import TRIALS, Workspace
from tests.tuning.processes import members, title, watched

CRAMPED_GPU = """
import runpy
from tuning.session import Session

def run(session, work, with_test, run=Session.run):
    session.cluster.pool
    from tuning import scheduling, worker

    class Cramped(worker.Worker):
        def begin(self, unit):
            import ray, torch
            (bundle,) = ray.util.get_current_placement_group().bundle_specs
            if unit.seed == 1 and bundle["GPU"] < 1:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().begin(unit)

    scheduling.Worker = Cramped
    run(session, work, with_test)

Session.run = run
runpy.run_module("tuning.retrain", run_name="__main__")
"""
ONE_RUN = "--dataset toy.parquet --config paper --set model.width=4 --set train.epochs=1"


def stop(search, how):
    """A terminal sends Ctrl-C to every process of the command."""
    (os.killpg if how == signal.SIGINT else os.kill)(search.process.pid, how)
    search.ends(-how if how == signal.SIGKILL else 128 + how)


def test_a_search_that_is_stopped_and_killed_in_each_stage(workspace, finished):
    stops = [
        (signal.SIGKILL, "trial 1:"),
        (signal.SIGINT, "trial 4:"),
        (signal.SIGKILL, ", seed 900:"),
        (signal.SIGKILL, "retrain, seed 0:"),
    ]
    for how, moment in stops:
        with watched(*workspace.arguments(), cwd=workspace.path) as search:
            search.until(moment)
            stop(search, how)
        assert any(moment in f"{record.name}:" for record in workspace.study.records)
        assert (workspace.folder / "best.yaml").exists() == ("retrain" in moment)
        assert not (workspace.folder / "model").exists()
    workspace.search()
    workspace.assert_ended_like(finished)


def test_while_a_search_runs_its_study_is_refused_and_another_is_not(workspace, finished):
    with watched(*workspace.arguments(), cwd=workspace.path, env={"MLFLOW_TRACKING_URI": "sqlite:///a.db"}) as search:
        search.until("trial 2:")
        search.process.send_signal(signal.SIGSTOP)
        (status,) = run_json("tuning.status", cwd=workspace.path)["studies"]
        assert (status["state"], status["trial_budget"]) == ("running search", TRIALS)
        assert 3 <= status["trials"] < TRIALS
        assert "Another command is working on" in workspace.search(fails=True).stderr
        run("tuning.retrain", *ONE_RUN.split(), "--seeds", 1, "--concurrency", 1, "--name", "other", cwd=workspace.path)
        search.process.send_signal(signal.SIGTERM)
        search.process.send_signal(signal.SIGCONT)
        search.ends(128 + signal.SIGTERM)
    assert not (workspace.folder / "best.yaml").exists()
    assert "RUNNING" not in {run.info.status for run in workspace.mlflow_runs("a.db")[1]}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_a_search_that_is_killed_at_a_random_moment(tmp_path, feature_file, finished, seed):
    workspace = Workspace.create(tmp_path, feature_file)
    with watched(*workspace.arguments(), cwd=workspace.path) as search:
        # By its log, not the clock. Before the first line it starts up, and after the last it exports.
        last = len(finished.study.records)
        lines = min(max(round(seed / 19 * (last + 6)) - 3, 0), last)
        for _ in range(lines):
            search.until("validation F1")
        time.sleep(random.Random(seed).uniform(0, 3 if lines in (0, last) else 0.3))
        stop(search, signal.SIGKILL)
    workspace.search()
    workspace.assert_ended_like(finished)


def test_a_killed_worker_costs_no_run(workspace):
    options = *ONE_RUN.split(), "--set", "train.epochs=300", "--set", "train.patience=300", "--seeds", 2
    with watched("tuning.retrain", *options, "--concurrency", 1, cwd=workspace.path) as retrain:
        retrain.until("retrain, seed 0:")
        time.sleep(0.2)  # into the next run
        titles = "ray::Worker", "ray::ResourceTrainable"  # it has the second while it is inside a call
        for process in members(retrain.process):
            if title(process).startswith(titles):
                process.kill()
        retrain.ends()
    assert "lost its worker, and starts again" in retrain.log
    assert [record.result.status for record in workspace.study.records] == ["finished"] * 4
    assert [run.info.status for run in workspace.mlflow_runs()[1]] == ["FINISHED"] * 6


def test_a_run_that_is_out_of_memory_gets_a_larger_share(workspace, one_gpu):
    line = [sys.executable, "-c", CRAMPED_GPU, *ONE_RUN.split(), "--seeds", "2", "--gpus-per-trial", "0.5"]
    done = subprocess.run(line, cwd=workspace.path, env=one_gpu, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "seed 1 ran out of GPU memory. It starts again, and trials now get 1 of a GPU" in done.stderr
    results = [record.result for record in workspace.study.records]
    assert [result.status for result in results] == ["finished"] * 4
    assert {result.environment["gpu_share"] for result in results if result.unit.seed == 1} == {"1"}


def test_a_full_disk_is_named_and_costs_no_earlier_result(workspace, finished, namespaces):
    search = shlex.join(command_line(*workspace.arguments("--out", "disk/study")))
    script = f"""
        mkdir -p disk runs/toy && mount -t tmpfs -o size=64k none disk
        {search} 2>log; echo $? >status
        cp -r disk/study runs/toy/features
    """
    subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=workspace.path, check=True, timeout=200)
    log = (workspace.path / "log").read_text()
    assert (workspace.path / "status").read_text() == "1\n"
    assert log.splitlines()[-1].startswith("error: The disk is full, so disk/study/")
    assert "Traceback" not in log
    assert len(workspace.study.trials) == log.count("best so far") > 0
    workspace.search()
    workspace.assert_ended_like(finished)


@pytest.mark.parametrize("pattern", ["results/*.json", "results/*.probabilities.*", "data/*.parquet", "state.json"])
def test_a_truncated_file_is_named_and_nothing_else_changes(copied, pattern):
    for path in (damaged := sorted(copied.folder.glob(pattern))):
        path.write_bytes(path.read_bytes()[:50])
    before = {path: path.read_bytes() for path in copied.folder.glob("results/*")}
    message = run("tuning.report", cwd=copied.path, fails=True).stderr
    assert any(path.name in message for path in damaged)
    assert before == {path: path.read_bytes() for path in copied.folder.glob("results/*")}
