import socket
from collections import Counter
from statistics import mean, stdev

import pytest

from tests.tuning.conftest import TRIALS
from tuning.mirror import Mirror
from tuning.study import Study
from tuning.tracking import Tracker, without_credentials


def units(runs):
    return [run for run in runs if run.data.tags["level"] == "run"]


def test_every_trial_and_seed_is_a_run_under_its_stage(finished):
    runs = finished.mlflow_runs()[1]
    parents = {run.info.run_id: run for run in runs if run.data.tags["level"] == "stage"}
    stages = Counter(parents[run.data.tags["mlflow.parentRunId"]].data.tags["stage"] for run in units(runs))
    assert stages == {"search": TRIALS, "confirm": 9, "retrain": 2, "no-context": 2}
    assert [parent.info.status for parent in parents.values()] == ["FINISHED"] * 4


def test_runs_hold_what_the_record_holds_and_sort_into_the_real_ranking(finished):
    client, runs = finished.mlflow_runs()
    results = {record.id: record.result for record in finished.study.records}
    ranked = [results[run.data.tags["hcan.id"]] for run in units(runs)]
    assert [result.dev_f1 for result in ranked] == sorted((result.dev_f1 for result in ranked), reverse=True)
    assert any(result.curve[-1] < result.dev_f1 for result in ranked)
    for run, result in zip(units(runs), ranked, strict=True):
        assert run.info.status == {"finished": "FINISHED", "pruned": "KILLED"}[result.status]
        assert float(run.data.params["train.lr"]) == result.unit.config.train.lr
        assert run.data.params["data_hash"] == finished.study.header.data_hash
        assert run.data.tags.keys() >= {"code", "torch", "ray", "optuna", "mlflow", "hardware", "threads", "precision"}
        assert run.data.metrics.keys() >= {f"epoch/loss_{term}" for term in ("total", "cross", "kl", "adversarial")}
        assert [point.value for point in client.get_metric_history(run.info.run_id, "epoch/dev_f1")] == result.curve


def test_the_retrain_parent_has_mean_spread_and_files(finished):
    client, runs = finished.mlflow_runs()
    (parent,) = [run for run in runs if (run.data.tags["level"], run.data.tags["stage"]) == ("stage", "retrain")]
    scores = finished.answer["test_f1"]
    assert (parent.data.metrics["test_f1_mean"], parent.data.metrics["test_f1_std"]) == (mean(scores), stdev(scores))
    assert {it.path for it in client.list_artifacts(parent.info.run_id)} >= {"best.yaml", "trials.parquet", "model"}


def test_the_tracking_address_is_honoured_and_an_empty_store_is_filled_once(copied, finished):
    for _ in range(2):
        copied.search(env={"MLFLOW_TRACKING_URI": "sqlite:///other.db"})
    assert not (copied.path / "mlflow.db").exists()
    assert str(finished.path).encode() not in (copied.path / "other.db").read_bytes()
    assert len(copied.mlflow_runs("other.db")[1]) == len(finished.mlflow_runs()[1])


def test_a_half_logged_run_is_completed_and_a_deleted_experiment_is_left_deleted(copied, monkeypatch):
    monkeypatch.chdir(copied.path)
    uri = f"sqlite:///{copied.path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    study = Study(copied.folder)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Mirror, "_close", lambda *_: 1 / 0)
        Mirror(study, uri).catch_up()
    Mirror(study, uri).catch_up()
    client, runs = copied.mlflow_runs()
    assert len(units(runs)) == len(study.records)
    assert "RUNNING" not in {run.info.status for run in runs}

    client.delete_experiment(runs[0].info.experiment_id)
    with Tracker(study):
        pass
    assert len(copied.mlflow_runs(experiment="toy (2)")[1]) == len(runs)


def test_a_store_that_is_down_costs_no_result_and_shows_no_password(copied):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = copied.search(env={"MLFLOW_TRACKING_URI": f"http://me:s3cret@127.0.0.1:{closed.getsockname()[1]}"})
    assert "MLflow is behind" in done.stderr
    assert "HCAN, 2 seeds" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


@pytest.mark.parametrize("address", ["postgresql://me:p@ss/w0rd@db/x", "postgresql://db/x?password=w0rd&a=b"])
def test_credentials_are_cut_from_an_address(address):
    assert without_credentials(f"to {address} failed") == "to postgresql://db/x failed"
