import shutil
import signal
import subprocess
from collections import Counter
from statistics import mean

import pytest

from tests.helpers import command_line, run, run_json
from tests.tuning.conftest import HOSTILE, PLAN

NAMES = ["full", "no_ece", HOSTILE, "[alpha]=0", "[alpha]=2"]


def test_variants_run_on_paired_seeds_and_reuse_the_final_runs(ablated, finished):
    full, *others = ablated.answer["variants"]
    assert [variant["name"] for variant in [full, *others]] == NAMES
    assert full["test_f1"][:2] == finished.answer["test_f1"]
    assert len(ablated.study.records) - len(finished.study.records) == 5 * 3 - 2
    records = {record.id: record for record in ablated.study.records}
    for variant in others:
        runs = [records[name] for name in variant["runs"]]
        assert [(it.result.unit.seed, it.result.test_f1) for it in runs] == list(enumerate(variant["test_f1"]))
        assert variant["interval"][0] <= variant["delta"] <= variant["interval"][1]
        assert variant["delta"] == pytest.approx(mean(variant["test_f1"]) - mean(full["test_f1"]))
        assert bool(variant["outlook"]) == (variant["verdict"] == "inconclusive")
    assert "No seeds were added after a first look." in ablated.answer["notes"]


def test_mlflow_has_a_run_for_each_variant_and_seed_under_a_parent_with_the_table(ablated):
    client, runs = ablated.mlflow_runs()
    (parent,) = [it for it in runs if (it.data.tags["stage"], it.data.tags["level"]) == ("ablation", "stage")]
    children = [it.data for it in runs if it.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert sorted((it.tags["variant"], it.tags["record"], it.metrics["test_f1"]) for it in children) == sorted(
        (variant["name"], *each)
        for variant in ablated.answer["variants"]
        for each in zip(variant["runs"], variant["test_f1"], strict=True)
    )
    assert (parent.info.status, "| no_ece" in parent.data.tags["mlflow.note.content"]) == ("FINISHED", True)
    assert parent.data.metrics["no_ece/delta"] == ablated.answer["variants"][1]["delta"]
    files = {it.path for it in client.list_artifacts(parent.info.run_id)}
    assert files == {"table.md", "table.csv", "table.tex", "report.html"}


def test_a_stopped_extension_resumes_adds_only_new_seeds_and_owns_up_to_them(workspace, ablated):
    shutil.copytree(ablated.path / "runs", workspace.path / "runs")
    (workspace.path / "plan.yaml").write_text(PLAN)
    line = command_line(*workspace.ablate_arguments("--seeds", 6))
    with subprocess.Popen(line, cwd=workspace.path, stderr=subprocess.PIPE, text=True) as command:
        next(text for text in command.stderr if "validation F1" in text)
        command.send_signal(signal.SIGTERM)
        command.communicate()
    assert command.returncode == 143
    assert run_json("tuning.status", cwd=workspace.path)["studies"][0]["state"] == "interrupted"

    answer = workspace.ablate("--seeds", 6)
    assert len(workspace.study.records) - len(ablated.study.records) == 5 * 3
    assert [it["runs"][:3] for it in answer["variants"]] == [it["runs"] for it in ablated.answer["variants"]]
    assert any("added after a first look at 3" in note for note in answer["notes"])
    assert workspace.ablate("--seeds", 3)["variants"] == answer["variants"]  # no going back to a kinder table
    runs = workspace.mlflow_runs()[1]
    assert Counter(it.data.tags["variant"] for it in runs if "variant" in it.data.tags) == dict.fromkeys(NAMES, 6)
    assert "RUNNING" not in {it.info.status for it in runs}


def test_retuning_gives_each_variant_the_same_budget_from_an_untuned_start(copied, finished):
    (copied.path / "plan.yaml").write_text("no_kl: {loss.alpha: 0}")
    answer, study = copied.ablate("--seeds", 2, "--retune", 3), copied.study
    assert (study.winner, len(study.trials)) == (finished.study.winner, len(finished.study.trials))
    assert any(note.startswith("Retuned: each variant had its own search of 3 trials") for note in answer["notes"])
    for variant, (key, search) in zip(answer["variants"], study.state.retunes.items(), strict=True):
        records = sorted(study.trials_of(f"retune-search-{key}", search), key=lambda record: record.trial)
        trials = [record.result for record in records]
        assert (len(trials), trials[0].unit.config.train.lr) == (3, 1e-3)
        assert all((it.unit.config.loss.alpha == 0) == (variant["name"] == "no_kl") for it in trials)
        assert all(it.test_f1 is None for it in trials)
        assert variant["config"] == search.selections[-1].config.document()
    fewer = run(*copied.ablate_arguments("--retune", 2), cwd=copied.path, fails=True)
    assert "use --retune 3 or more" in fewer.stderr


def test_without_a_winner_it_says_what_to_do(workspace):
    done = run("tuning.ablate", "--dataset", "toy.parquet", cwd=workspace.path, fails=True)
    assert "give --config paper, tuned or a file" in done.stderr


def test_on_the_demo_removing_all_context_is_worse(tmp_path):
    (tmp_path / "plan.yaml").write_text("no_context: {model.ece: false, model.eae: false}")
    (tmp_path / "small.yaml").write_text("model.width: 32\ntrain.lr: 0.005\ntrain.epochs: 12")
    options = "--dataset demo --config small.yaml --plan plan.yaml --seeds 4"
    assert run_json("tuning.ablate", *options.split(), cwd=tmp_path)["variants"][1]["verdict"] == "worse"
