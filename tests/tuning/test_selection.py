"""The stages' decisions, on scripted scores and a scripted clock. The other tests run them on Ray."""

import json
import shutil

import pytest

from hcan.config import Config, EncoderConfig
from hcan.data.dataset import Dataset
from hcan.errors import UserError
from tests.tuning.script import PLAN
from tuning import status, study
from tuning.artifacts import write_winner
from tuning.confirm import affordable_contest


def test_neither_a_lucky_seed_nor_a_failure_after_a_high_score_wins(script):
    script.scores = {"trial 0": 70, "trial 1": 60, "trial 2": 65, "trial 3": None}
    script.confirming(0, 55, 55, 55)
    script.confirming(1, 54, 58, 56)
    script.confirming(2, 90, None, 90)
    assert [candidate.trial for candidate in script.search(5).candidates] == [1, 0]


def test_only_final_runs_are_handed_test_rows(script):
    script.finish(script.search(3))
    assert script.had_test == {"search": False, "confirm": False, "retrain": True, "no": True}


@pytest.mark.parametrize("seconds", [120, 157, 400])
def test_time_bounds_search_and_confirm_together(script, seconds):
    selection = script.search(seconds=seconds)
    assert 0.9 * seconds <= script.now <= seconds
    assert selection.candidates[0].dev_f1
    assert (script.search(seconds=seconds), script.ran) == (selection, [])


def test_more_time_completes_a_trial_and_a_confirm_that_were_cut_short(script):
    assert not script.search(3, seconds=8).candidates[0].dev_f1
    selection = script.search(3, seconds=75)
    assert script.ran[:3] == ["trial 0", "trial 1", "trial 2"]
    assert (selection.trials, len(selection.candidates[0].dev_f1)) == (3, 1)
    assert len(script.search(3).candidates[0].dev_f1) == 3


def test_a_winner_is_not_unseated_on_fewer_seeds(script, monkeypatch):
    script.confirming(0, 50, 60, 60)
    script.confirming(1, 55, 40, 40)
    first = script.search(2)
    script.scores |= {"trial 2": 90, "trial 2, seed 900": 90}
    monkeypatch.setattr("tuning.selection.CONFIRM_TIME_SHARE", 0)
    second = script.search(3, seconds=script.now + 22)
    assert script.ran[:2] == ["trial 2", "trial 2, seed 900"]
    assert second.candidates[0] == first.candidates[0]


def test_a_new_winner_keeps_the_old_ones_model_and_an_unchanged_one_reads_as_finished(script, tmp_path):
    script.confirming(0, 60, 60, 60)
    first = script.search(2)
    script.finish(first)
    script.finish(script.search(3))
    assert status.describe_study(tmp_path)["state"] == "finished"

    script.scores["trial 3"] = 70
    script.confirming(3, 70, 70, 70)
    second = script.search(4)
    write_winner(script.session.study)
    assert status.describe_study(tmp_path)["state"] == "interrupted"
    assert not (tmp_path / "model").exists()
    script.finish(second)
    shown, kept = (
        json.loads((it / "model/model.json").read_text()) for it in (tmp_path, tmp_path / "finals" / first.config.key)
    )
    assert (shown["config_key"], kept["config_key"]) == (second.config.key, first.config.key)


def test_a_search_in_which_all_failed_starts_afresh_even_if_it_is_then_interrupted(script):
    script.scores = dict.fromkeys(["trial 0", "trial 1", "trial 2"])
    with pytest.raises(UserError, match="Every trial failed"):
        script.search(3)
    script.scores = {"trial 1": KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        script.search(3)
    script.scores = {}
    script.search(3)
    assert script.ran[:2] == ["trial 1", "trial 2"]


def test_a_failed_final_seed_fails_the_stage_and_runs_again(script):
    selection, script.scores = script.search(1), {"retrain, seed 1": None}
    with pytest.raises(UserError, match="retrain, seed 1` failed"):
        script.finish(selection)
    script.scores, script.ran = {}, []
    script.finish(selection)
    assert script.ran == ["retrain, seed 1"]


def test_a_study_of_other_mathematics_takes_no_new_runs(script, tmp_path, feature_file, monkeypatch):
    monkeypatch.setattr(study, "MATHEMATICS", 2)
    with pytest.raises(UserError, match="mathematics: 1 there, 2 now"):
        study.check_fit(tmp_path, Dataset(str(feature_file)), PLAN.space.base)


def test_an_encoder_folder_may_move_or_go_but_not_change(tmp_path, make_encoder):
    def fits(folder):
        study.check_fit(tmp_path / "study", Dataset("demo"), Config(encoder=EncoderConfig(model=str(folder), epochs=0)))

    original = make_encoder()
    (tmp_path / "study").mkdir()
    study.open_study(
        tmp_path / "study", Dataset("demo"), Config(encoder=EncoderConfig(model=str(original), epochs=0)), "cpu"
    )
    moved = shutil.move(original, tmp_path / "moved")
    fits(original)
    fits(moved)
    (moved / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(UserError, match=r"encoder\.model: files with hash"):
        fits(moved)


@pytest.mark.parametrize(("seconds", "expected"), [(80, (3, 3)), (60, (3, 2)), (47, (2, 1)), (28, (2, 1)), (26, None)])
def test_a_short_budget_gets_a_smaller_contest_that_can_finish(seconds, expected):
    contest = affordable_contest([10, 20, 10], 2, seconds)
    assert (contest and contest[:2]) == expected
