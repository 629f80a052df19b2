import json
import random
from statistics import mean

import numpy as np
import pyarrow.parquet as pq
import pytest

from hcan.files import read_yaml
from tests.helpers import feature_rows, run, run_json, write_feature_file
from tests.tuning.conftest import TRIALS
from tuning.selection import best_trials


def test_the_answer_has_the_promised_keys(finished):
    answer = finished.answer
    assert (answer["trials"], answer["seeds"]) == (TRIALS, [0, 1])
    assert len(answer["dev_f1"]) == len(answer["test_f1"]) == len(answer["no_context"]["test_f1"]) == 2
    assert answer["search_seconds"] > 0
    assert answer["best_config"] == read_yaml(finished.folder / "best.yaml")
    assert mean(answer["test_f1"]) > answer["majority_class"]["test_f1"]
    for model in answer, answer["ensemble"], answer["no_context"]:
        low, high = model["test_interval"]
        assert 0 <= low < np.mean(model["test_f1"]) < high <= 100


def test_the_terminal_shows_progress_and_nothing_of_the_libraries(finished):
    lines = finished.log.splitlines()
    assert sum("best so far" in line for line in lines) == TRIALS
    ours = "Trials run", "trial ", "search", "confirm", "retrain", "no-context"
    assert [line for line in lines if not line.startswith(ours)] == []


def test_the_first_trial_is_the_papers_made_small_and_weak_trials_stop_early(finished):
    trials = pq.read_table(finished.folder / "trials.parquet").to_pylist()
    assert [trial["trial"] for trial in trials] == list(range(TRIALS))
    assert {"model.width": 8, "model.lstm_layers": 1, "loss.alpha": 0.2, "train.lr": 1e-3}.items() <= trials[0].items()
    assert {(trial["status"], len(trial["curve"])) for trial in trials} == {("finished", 6), ("pruned", 2)}
    assert all(trial["dev_f1"] == max(trial["curve"]) for trial in trials)


def test_the_winner_has_the_best_mean_on_fresh_seeds(finished):
    study, scores, seeds = finished.study, {}, {}
    for record in study.records:
        seeds.setdefault(record.stage.split("-")[0], set()).add(record.result.unit.seed)
        if record.stage == "confirm":
            scores.setdefault(record.result.unit.config, []).append(record.result.dev_f1)
    assert set(scores) == {record.result.unit.config for record in best_trials(study.trials, 3)}
    assert mean(scores[study.winner]) == max(map(mean, scores.values()))
    assert len(seeds["search"] | seeds["confirm"] | seeds["retrain"]) == 1 + 3 + 2


def test_only_the_last_stage_scores_the_test_split(finished):
    for record in finished.study.records:
        assert (record.result.test_f1 is None) == (record.stage in ("search", "confirm"))


def test_shuffled_test_labels_change_nothing_but_test_scores(finished, workspace):
    rows = feature_rows()
    test = [row for row in rows if row["split"] == "test"]
    for row, label in zip(test, random.Random(0).sample([row["label"] for row in test], len(test)), strict=True):
        row["label"] = label
    write_feature_file(workspace.path / "toy.parquet", rows)
    answer = json.loads(workspace.search("--json").stdout)
    assert workspace.validation_history() == finished.validation_history()
    assert answer["best_config"] == finished.answer["best_config"]
    assert mean(answer["test_f1"]) < mean(finished.answer["test_f1"])


def test_the_best_config_reproduces_a_final_run(finished):
    options = "--dataset toy.parquet --config runs/toy/features/best.yaml --seed 1 --threads 1"
    answer = run_json("hcan.train", *options.split(), cwd=finished.path)
    assert (answer["dev_f1"], answer["test_f1"]) == (finished.answer["dev_f1"][1], finished.answer["test_f1"][1])


def test_the_model_is_the_seed_that_did_best_on_validation(finished):
    model = json.loads((finished.folder / "model/model.json").read_text())
    assert model["dev_f1"] == max(finished.answer["dev_f1"])
    run = finished.study.final_runs(finished.study.winner)[model["seed"]]
    assert (finished.folder / "model/weights.safetensors").read_bytes() == finished.study.weights(run)


def test_a_trial_that_diverges_is_failed_and_cannot_win_and_a_small_space_runs_out(workspace):
    (workspace.path / "space.yaml").write_text("train.lr: {choice: [1e30, 1e-5]}\ntrain.epochs: 2\nmodel.width: 4")
    done = workspace.search("--cold", "--json")
    assert "no more than these 2 configs" in done.stderr
    assert json.loads(done.stdout)["best_config"]["train"]["lr"] == 1e-5
    (failed,) = [run for run in workspace.mlflow_runs()[1] if run.info.status == "FAILED"]
    assert "diverged" in failed.data.tags["reason"]
    assert "dev_f1" not in failed.data.metrics


def test_if_all_trials_fail_the_cause_is_shown(workspace):
    done = workspace.search("--set", "train.lr=1e30", "--trials", 2, fails=True)
    assert "error: Every trial failed. Training diverged" in done.stderr
    assert not (workspace.folder / "best.yaml").exists()
    assert [run.info.status for run in workspace.mlflow_runs()[1]] == ["FAILED"] * 3
    assert "failed in search" in run("tuning.status", cwd=workspace.path).stdout


def test_each_data_set_gets_its_own_study_experiment_and_time_budget(workspace):
    write_feature_file(workspace.path / "other.parquet", feature_rows(seed=1))
    options = "--dataset toy.parquet other.parquet --space space.yaml --seeds 1 --time 0.1s --out studies"
    answers = run_json("tuning.search", *options.split(), cwd=workspace.path)["datasets"]
    for name in "toy", "other":
        assert (answers[name]["trials"], answers[name]["study"]) == (1, f"studies/{name}")  # one always starts
        assert workspace.mlflow_runs(experiment=name)[1]
    again = run("tuning.search", *options.split(), cwd=workspace.path)
    assert again.stderr == ""


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--set", "train.lr=0.01"], "train.lr: 0.0001 to 0.05 (log) there, 0.01 now"),
        (["--seed", 1], "--seed: 0 there, 1 now"),
        (["--metric", "macro"], "--metric: weighted there, macro now"),
        (["--out", "."], "holds files but no study"),
    ],
)
def test_other_settings_in_the_same_folder_are_refused(copied, finished, extra, message):
    assert message in copied.search(*extra, fails=True).stderr
    assert copied.study.state == finished.study.state


def test_other_data_in_the_same_folder_are_refused(copied):
    write_feature_file(copied.path / "toy.parquet", feature_rows(seed=1))
    assert "the data (hash)" in copied.search(fails=True).stderr


def test_a_dry_run_says_what_it_understood_and_writes_nothing(workspace):
    before = sorted(workspace.path.iterdir())
    short, long = (json.loads(workspace.search("--dry-run", "--trials", it, "--json").stdout) for it in (10, 10_000))
    assert short["splits"]["train"]["dialogues"] == 24
    assert long["estimated_seconds"]["search and confirm"] > 3 * short["estimated_seconds"]["search and confirm"] > 0
    assert sorted(workspace.path.iterdir()) == before
