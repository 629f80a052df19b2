import json
import signal
import subprocess
import time

import psutil

from hcan.files import read_yaml
from tests.helpers import command_line, run, run_json
from tests.tuning.conftest import TRIALS


def test_an_interrupted_search_resumes_to_the_same_end(workspace, finished):
    with subprocess.Popen(
        command_line(*workspace.arguments()), cwd=workspace.path, stderr=subprocess.PIPE, text=True
    ) as search:
        assert any(line.startswith("trial 2:") for line in search.stderr)
        search.send_signal(signal.SIGSTOP)
        try:
            (status,) = run_json("tuning.status", cwd=workspace.path)["studies"]
            second = workspace.search(fails=True)
        finally:
            search.send_signal(signal.SIGTERM)
            search.send_signal(signal.SIGCONT)
        log = search.communicate(timeout=60)[1]
    assert (status["state"], status["trial_budget"]) == ("running search", TRIALS)
    assert 3 <= status["trials"] < TRIALS
    assert "Another command is working on" in second.stderr
    assert search.returncode == 128 + signal.SIGTERM, log
    assert "Traceback" not in log
    assert not (workspace.folder / "best.yaml").exists()
    assert "RUNNING" not in {run.info.status for run in workspace.mlflow_runs()[1]}

    workspace.search()
    assert workspace.validation_history() == finished.validation_history()
    assert len(workspace.mlflow_runs()[1]) == len(finished.mlflow_runs()[1])


def test_a_finished_study_answers_without_ray_wherever_it_is_moved(copied, finished):
    done = copied.search("--json", env={"RAY_ADDRESS": "127.0.0.1:0"})  # would be refused if Ray were needed
    assert done.stderr == ""
    assert json.loads(done.stdout) | {"search_seconds": 0} == finished.answer | {"search_seconds": 0}
    assert copied.study.records == finished.study.records


def test_a_larger_budget_extends_it_and_repeats_nothing(copied, finished):
    answer = json.loads(copied.search("--trials", 16, "--seeds", 3, "--concurrency", 2, "--json").stdout)
    study, before = copied.study, finished.study
    assert (answer["trials"], len(answer["test_f1"])) == (16, 3)
    assert study.records[: len(before.records)] == before.records
    assert len({record.result.unit.key for record in study.records}) == len(study.records)
    assert (
        read_yaml(study.folder / "best.yaml") == read_yaml(study.folder / "model/config.yaml") == answer["best_config"]
    )
    kept = study.folder / "finals" / before.winner.key / "model/weights.safetensors"
    assert kept.read_bytes() == (before.folder / "model/weights.safetensors").read_bytes()


def test_retrain_alone_reuses_the_winners_runs(copied, finished):
    answer = run_json("tuning.retrain", "--dataset", "toy.parquet", "--seeds", 2, cwd=copied.path)
    assert answer["test_f1"] == finished.answer["test_f1"]
    assert copied.study.records == finished.study.records


def test_retraining_another_config_leaves_the_winner(copied, finished):
    (copied.path / "mine.yaml").write_text("model.width: 4\ntrain.epochs: 2")
    options = "--dataset toy.parquet --config mine.yaml --seeds 1"
    answer = run_json("tuning.retrain", *options.split(), cwd=copied.path)
    assert read_yaml(copied.path / answer["files"] / "model/config.yaml")["train"]["epochs"] == 2
    for name in "best.yaml", "model/model.json":
        assert (copied.folder / name).read_bytes() == (finished.folder / name).read_bytes()


def test_a_damaged_result_is_named(copied):
    path = next((copied.folder / "results").glob("*.json"))
    path.write_bytes(path.read_bytes()[:50])
    assert f"{path.name} is damaged" in copied.search(fails=True).stderr
    assert path.name in run("tuning.status", cwd=copied.path).stdout


def test_a_killed_worker_costs_no_trial(workspace):
    (workspace.path / "space.yaml").write_text("loss.alpha: {low: 0, high: 1}\ntrain: {epochs: 40, patience: 40}")
    command = command_line(*workspace.arguments("--trials", 2, "--seeds", 1, "--set", "model.width=4"))
    with subprocess.Popen(command, cwd=workspace.path, stderr=subprocess.PIPE, text=True) as search:
        assert any(line.startswith("trial 0, seed 900:") for line in search.stderr)
        (worker,) = [it for it in psutil.Process(search.pid).children(True) if "ray::Worker" in "".join(it.cmdline())]
        time.sleep(0.2)  # into the next run
        worker.kill()
        log = search.communicate(timeout=200)[1]
    assert search.returncode == 0, log
    assert [record.result.status for record in workspace.study.records if record.stage == "confirm"] == ["finished"] * 6
