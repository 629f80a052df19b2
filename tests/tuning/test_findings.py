"""What tables say after any history of commands, on scripted runs."""

import pytest

from hcan.errors import UserError
from hcan.metrics import UNLABELLED
from tests.helpers import tiny_config
from tuning.ablation import ablate
from tuning.final import retrain
from tuning.findings import Findings, compare_studies, headline_config
from tuning.mirror import Mirror
from tuning.record import Variant
from tuning.reporting.files import write_report
from tuning.study import Study

FULL, NO_KL = tiny_config(), tiny_config({"loss.alpha": 0})


def ablated_on(script, seeds, root=0, name="no_kl", base=FULL):
    changes = {"loss.alpha": 0.0}
    variants = [
        Variant(name="full", changes={}, config=base),
        Variant(name=name, changes=changes, config=base.updated(changes, "test")),
    ]
    return Findings(script.session.study, ablate(script.session, "plan", variants, root, seeds, None))


@pytest.mark.parametrize(
    ("second", "warning"),
    [
        ({"seeds": 4, "root": 1}, "on 4 other seeds"),
        ({"seeds": 3, "name": "renamed"}, "on 1 other seeds"),
        ({"seeds": 5, "name": "renamed"}, "after a first look at 4"),
    ],
)
def test_a_second_look_is_noted_however_it_was_taken(script, second, warning):
    ablated_on(script, 4)
    notes = " ".join(ablated_on(script, **second).notes)
    assert warning in notes
    assert "No seeds were added" not in notes


def test_a_failed_seed_fails_the_ablation_and_cannot_be_dropped_unnoticed(script):
    script.scores = {"no_kl, seed 2": None}
    with pytest.raises(UserError, match="no_kl, seed 2` failed"):
        ablated_on(script, 3)
    assert "no_kl failed on seeds [2], which are not in this table." in ablated_on(script, 2).notes


def test_later_commands_change_neither_a_tables_runs_nor_by_accident_the_headline(script, tmp_path):
    first, study = ablated_on(script, 2), script.session.study
    ablated_on(script, 2, base=tiny_config({"model.eae": False}))
    assert headline_config(study) == FULL
    assert all(run.has_weights for run in retrain(script.session, NO_KL, 0, 2).runs)
    assert Findings(Study(tmp_path), first.key).runs == first.runs


def test_a_deleted_run_blocks_no_report_and_is_trained_again(script, tmp_path):
    (tmp_path / "results" / f"{ablated_on(script, 2).runs['no_kl'][1].id}.json").unlink()
    script.session.study, script.ran = Study(tmp_path), []
    assert "lacks runs and is not shown" in write_report([script.session.study], tmp_path).read_text()
    assert ablated_on(script, 2).is_whole
    assert script.ran == ["no_kl, seed 1"]


def test_mlflows_retrain_parent_counts_the_seeds_that_an_ablation_trained(script, tmp_path):
    ablated_on(script, 3)
    retrain(script.session, FULL, 0, 2)
    mirror = Mirror(script.session.study, f"sqlite:///{tmp_path}/mlflow.db")
    mirror.catch_up()
    (parent,) = mirror.client.search_runs([mirror.experiment], "tags.stage = 'retrain'")
    assert parent.data.metrics["runs"] == 3


def test_studies_with_one_labelled_test_dialogue_are_not_compared(script):
    retrain(script.session, FULL, 0, 2)
    study = script.session.study
    assert len(compare_studies([study, study])) == 1
    test = study.features.splits.test
    test.labels[test.lengths[0] :] = UNLABELLED
    assert compare_studies([study, study]) == []
