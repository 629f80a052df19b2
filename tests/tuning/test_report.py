import csv
import re
import shutil
from dataclasses import replace
from statistics import mean

import pytest

from hcan.console import bracketed
from hcan.data.features import read_features, write_features
from tests.helpers import feature_rows, run, run_json, write_feature_file
from tuning.reporting.files import refresh_report


def test_studies_on_the_same_turns_are_compared_and_replayed_into_mlflow(workspace, ablated):
    shutil.copytree(ablated.path / "runs", workspace.path / "runs")
    rows = [row | {"features": row["features"][3:]} for row in feature_rows()]  # nothing left of the label
    path = write_feature_file(workspace.path / "blind.parquet", rows)
    write_features(replace(read_features(path), origin={"encoder": {"context": 256}}), path)
    (workspace.path / "small.yaml").write_text("model.width: 8\ntrain.epochs: 2")
    options = "--dataset blind.parquet --config small.yaml --seeds 3"
    blind = run_json("tuning.retrain", *options.split(), cwd=workspace.path)

    answer = run_json("tuning.report", "runs/toy", "runs/blind", "--mlflow", cwd=workspace.path)
    tables = workspace.path / answer["tables"]
    with (tables / "comparison-toy-blind.csv").open(encoding="utf-8-sig") as file:
        row = list(csv.DictReader(file))[1]
    expected = mean(blind["test_f1"]) - mean(ablated.answer["variants"][0]["test_f1"])
    assert (row["model"], float(row["HCAN delta"]), row["HCAN verdict"]) == ("blind", pytest.approx(expected), "worse")
    results = (tables / "results.md").read_text().replace("\\", "")
    assert results.splitlines()[2].replace(" ", "") == "||toy|blind|"
    assert f"Encoder alone {bracketed(blind['no_context']['test_interval'])}" in results
    assert re.findall(r"- (\w+): .*every model has context", results) == ["blind"]
    assert len(workspace.mlflow_runs()[1]) == len(ablated.mlflow_runs()[1])

    run("tuning.report", "runs/blind", "--to", "runs/report", cwd=workspace.path)
    assert {path.stem for path in tables.iterdir()} == {"results"}


def test_a_report_overwrites_only_a_report(finished, tmp_path):
    for _ in range(2):
        run("tuning.report", finished.folder, "--to", "out", cwd=tmp_path)
    (tmp_path / "out/report.html").write_text("mine")
    assert (
        "not a report of ours" in run("tuning.report", finished.folder, "--to", "out", cwd=tmp_path, fails=True).stderr
    )
    assert (tmp_path / "out/report.html").read_text() == "mine"


def test_a_search_redraws_the_report_only_if_the_study_has_changed(copied):
    report = copied.folder / "report.html"
    drawn = report.stat().st_mtime_ns
    study = copied.study
    assert refresh_report(study).stat().st_mtime_ns == drawn
    study.records.pop()
    assert refresh_report(study).stat().st_mtime_ns > drawn
