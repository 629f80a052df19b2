import json

from hcan.files import read_yaml
from tests.helpers import run, run_json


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
