import pytest

from hcan.errors import UserError
from tests.helpers import tiny_config
from tuning.plan import is_slight, load_plan, plan_file


def plan_of(tmp_path, text, base=None):
    (tmp_path / "plan.yaml").write_text(text)
    return load_plan(tmp_path / "plan.yaml", tiny_config(base))


@pytest.mark.parametrize(("name", "count"), [("default", 5), ("fine", 7)])
def test_every_shipped_variant_is_a_real_change(name, count):
    full, *others = load_plan(plan_file(name), tiny_config())
    assert (full.name, len({variant.config for variant in [full, *others]})) == ("full", count)
    assert not any(is_slight(variant, full) for variant in others)


def test_a_list_is_a_sweep_and_the_reference_is_added(tmp_path):
    variants = plan_of(tmp_path, "lr: {train: {lr: [1e-3, 0.5]}, model.eae: false}")
    assert [(it.name, it.config.train.lr, it.config.model.eae, it.sweep) for it in variants] == [
        ("full", 0.02, True, None),
        ("lr=0.001", 0.001, False, ("lr", "train.lr")),
        ("lr=0.5", 0.5, False, ("lr", "train.lr")),
    ]


def test_the_variant_without_changes_is_the_reference_wherever_it_stands(tmp_path):
    assert [it.name for it in plan_of(tmp_path, "a: {loss.alpha: 0}\nours: {}")] == ["ours", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {loss.alfa: 0}", "variant a: unknown key loss.alfa. Did you mean loss.alpha"),
        ("a: {model.ia_heads: 3}", "variant a: model.ia_heads = 3 does not divide"),
        ("a: {encoder.epochs: 0}", "holds for a whole study"),
        ("a: {loss.alpha: [0, 1], loss.beta: [0, 1]}", "a sweep takes one key"),
        ("a: {loss.alpha: []}", "a sweep takes one key"),
        ("a: {loss.alpha: [1, 1]}", "two variants are called a=1"),
        ("full: {loss.alpha: 0}", "`full` is the base config"),
        ("loss.alpha: 0", "expected its changes"),
        ("a:\nloss.alpha: 0", "variant a: expected its changes"),
        ("full: {}", "no variant changes anything"),
        ('"a\\nb": {loss.alpha: 0}', "cannot name a variant"),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"plan\.yaml.*{message}"):
        plan_of(tmp_path, text)


@pytest.mark.parametrize(
    ("base", "changes", "slight"),
    [
        ({"loss.beta": 0.011}, "loss.adversarial: false", True),
        ({"loss.epsilon": 0.001}, "loss.adversarial: false", True),
        ({"loss.alpha": 0.01}, "loss.alpha: 0", True),
        ({"model.eae": False}, "loss.alpha: 0, model.intra: false", True),
        ({"model.gaussian": "none"}, "model.gaussian: none", True),
        ({"loss.alpha": 0.01}, "loss.alpha: 0, model.ece: false", False),
        ({"loss.beta": 0.011}, "loss.beta: 0.5", False),
        ({"loss.beta": 0.011}, "loss.alpha: 0", False),
        ({}, "loss.epsilon: 0", False),
    ],
)
def test_a_variant_that_changes_next_to_nothing_is_flagged(tmp_path, base, changes, slight):
    full, variant = plan_of(tmp_path, f"a: {{{changes}}}", base)
    assert is_slight(variant, full) == slight
