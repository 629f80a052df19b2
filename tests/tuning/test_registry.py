import os
import subprocess
import sys

import requests

import hcan
from hcan.data.dataset import Dataset
from tests.helpers import feature_rows, run_json
from tests.tuning.processes import free_port, page, started, wait_until


def test_the_registered_model_answers_http_as_predict_does(finished):
    client, _ = finished.mlflow_runs()
    (version,) = client.search_model_versions("name = 'hcan-toy'")
    assert version.tags["config_key"] == finished.study.winner.key

    rows = [row for row in feature_rows() if row["split"] == "test"][::-1]
    port, env = free_port(), os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    serve = "mlflow", "models", "serve", "-m", "models:/hcan-toy/latest", "--env-manager", "local", "--port", port
    with started(serve, cwd=finished.path, env=env, stdout=subprocess.DEVNULL) as server:
        wait_until(lambda: server.poll() or page(f"http://127.0.0.1:{port}/ping") is not None)
        session = requests.Session()
        session.trust_env = False  # no proxy
        address = f"http://127.0.0.1:{port}/invocations"
        served = session.post(address, json={"dataframe_records": rows}).json()["predictions"]
        refusal = session.post(address, json={"dataframe_records": [rows[0] | {"features": [1.0]}]})
    assert (refusal.status_code, "takes 6 features a turn" in refusal.text) == (400, True)
    ours = hcan.load(finished.folder).predict(rows)
    assert served == [{name: row[name] for name in served[0]} for row in ours]
    assert len({row["predicted_label"] for row in served}) > 1


def test_the_exported_ensemble_scores_what_the_search_said(finished, tmp_path):
    run_json("tuning.export", "--out", finished.folder, "--model", "all", "--ensemble", cwd=tmp_path)
    scores = hcan.load(tmp_path / "all").label(Dataset(str(finished.path / "toy.parquet")).conversations).scores()
    assert all(scores[split]["f1"] == finished.answer["ensemble"][f"{split}_f1"] for split in ("dev", "test"))
    assert "ensemble of the seeds [0, 1]" in (tmp_path / "all/README.md").read_text()
