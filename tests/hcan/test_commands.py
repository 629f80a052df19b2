import json
import subprocess

import pytest

from tests.helpers import command_line, run, run_json

COMMANDS = ["hcan.prepare", "hcan.train", "tuning.search", "tuning.retrain", "tuning.export", "tuning.status"]
IMPORT_LOG = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_waits_for_no_library(command, tmp_path):
    done = run(command, "--help", cwd=tmp_path, env=IMPORT_LOG)
    assert "--dataset" in done.stdout
    assert "argparse" in imported(done)
    assert not imported(done) & {"torch", "numpy", "pydantic", "ray", "mlflow"}


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_leaves_early_ends_a_command_quietly(unbuffered, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    line = command_line("tuning.status")
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_train_answers_in_json_and_saves_a_model_without_the_tuning_stack(feature_file, tmp_path):
    options = "--set", "train.epochs=2", "--set", "model.width=8", "--metric", "macro_f1", "--save", "model", "--json"
    done = run("hcan.train", "--dataset", feature_file, *options, cwd=tmp_path, env=IMPORT_LOG)
    answer = json.loads(done.stdout)
    assert answer.keys() >= {"dev_f1", "test_f1", "best_epoch", "utterances_per_second"}
    assert answer["config"]["train"]["metric"] == "macro"
    assert json.loads((tmp_path / "model/model.json").read_text())["test_f1"] == answer["test_f1"]
    assert not imported(done) & {"ray", "optuna", "mlflow", "transformers"}


def test_prepare_describes_ready_features(feature_file, tmp_path):
    answer = run_json("hcan.prepare", "--dataset", feature_file, cwd=tmp_path)
    assert (answer["splits"]["train"]["dialogues"], answer["feature_size"]) == (24, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hcan.train", "Name the data with --dataset"),
        ("hcan.train --dataset medl", "Did you mean meld?"),
        ("hcan.train --dataset demo --set model.width", "expected KEY=VALUE"),
        ("hcan.train --dataset demo --config best", "There is no study"),
        ("hcan.train --dataset demo --device cuda", "sees no GPU"),
        ("hcan.prepare --dataset demo --metric micro-without:bored", "no class bored"),
        ("tuning.search --dataset demo --set loss.alpah=1", "Did you mean loss.alpha?"),
        ("tuning.search --dataset demo --trials 0", "not a whole number from 1"),
        ("tuning.search --dataset demo --time soon", "such as 90s"),
        ("tuning.search --dataset demo --name ../x", "plain name"),
        ("tuning.search --dataset demo --space nowhere.yaml", "no such file"),
        ("tuning.search --dataset demo --metric micro-without:bored", "no class bored"),
        ("tuning.search --dataset demo meld --data-dir .", "lacks train_sent_emo.csv"),
        ("tuning.retrain --dataset demo", "There is no study"),
        ("tuning.export --dataset demo", "There is no study"),
    ],
)
def test_a_mistake_gets_a_short_message_before_any_work(arguments, message, tmp_path):
    done = run(*arguments.split(), cwd=tmp_path, fails=True)
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 4
    assert not done.stdout
    assert not list(tmp_path.iterdir())
