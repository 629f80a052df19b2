import json
import shutil

from hcan.files import parse_yaml
from tests.helpers import run, run_json


def test_export_gives_the_best_config_and_the_model(copied, finished):
    (copied.path / "toy.parquet").unlink()  # the study is all that it needs
    done = run("tuning.export", "--dataset", "toy", "--to", "model/best.json", "--model", "model", cwd=copied.path)
    best = finished.answer["best_config"]
    assert parse_yaml(done.stdout, "output") == json.loads((copied.path / "model/best.json").read_text()) == best
    assert run_json("tuning.export", "--out", copied.folder, cwd=copied.path) == best
    for name in "weights.safetensors", "config.yaml", "model.json":
        assert (copied.path / "model" / name).read_bytes() == (finished.folder / "model" / name).read_bytes()


def test_export_overwrites_nothing(copied):
    for option in ["--to", "space.yaml"], ["--model", "runs"]:
        assert "already" in run("tuning.export", "--dataset", "toy", *option, cwd=copied.path, fails=True).stderr
    assert "choice" in (copied.path / "space.yaml").read_text()


def test_where_several_studies_could_be_meant_they_are_listed(copied):
    shutil.copytree(copied.folder, copied.folder.with_name("second"))
    refusal = run("tuning.export", "--dataset", "toy", cwd=copied.path, fails=True).stderr
    assert "runs/toy/features" in refusal
    assert "runs/toy/second" in refusal
    assert run_json("tuning.export", "--dataset", "toy", "--name", "second", cwd=copied.path)


def test_status_lists_progress_and_scores(finished):
    (study,) = run_json("tuning.status", cwd=finished.path)["studies"]
    assert (study["state"], study["trials"], study["test_f1"]) == ("finished", 10, finished.answer["test_f1"])
    assert study["best_dev_f1"] == max(record.result.dev_f1 for record in finished.study.trials)
