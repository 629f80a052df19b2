"""The verdicts, on simulated experiments whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hcan.data.splits import Split
from hcan.errors import UserError
from hcan.metrics import UNLABELLED, Metric
from tuning.effects import paired_effect, score_interval

METRIC = Metric("weighted", tuple("abc"))


def split_of(labels, lengths):
    return Split(np.zeros((len(labels), 0)), np.zeros_like(labels), labels, np.array(lengths))


def experiment(rng, *, by_dialogue=0.0, by_seed=0.0, gain=0.0, variants=1, seeds=10, dialogues=60):
    """A fresh test set. Each model is better on some dialogues and on some seeds; only `gain` makes one better."""
    lengths = rng.integers(3, 12, dialogues)
    gold = rng.choice(3, lengths.sum(), p=[0.55, 0.3, 0.15])
    wrong, difficulty = (gold + rng.integers(1, 3, len(gold))) % 3, rng.normal(size=len(gold))

    def model(skill):
        skill += np.repeat(rng.normal(0, by_dialogue, dialogues), lengths) + rng.normal(0, by_seed, (seeds, 1))
        return np.where(skill + rng.normal(0, 0.3, skill.shape) > difficulty, gold, wrong)

    reference, test = model(0.3), split_of(gold, lengths)
    return [paired_effect(METRIC, test, model(0.3 + gain), reference, variants) for _ in range(variants)]


@pytest.mark.parametrize(
    "noise",
    [{}, {"by_seed": 0.1}, {"by_dialogue": 0.3}, {"by_dialogue": 0.1, "by_seed": 0.05, "seeds": 3}],
    ids=str,
)
def test_about_one_table_in_twenty_with_no_true_effect_has_a_verdict(noise):
    rng, tables = np.random.default_rng(0), 200
    false = sum(
        any(effect.verdict != "inconclusive" for effect in experiment(rng, variants=2, **noise)) for _ in range(tables)
    )
    assert 1 <= false <= stats.binom.ppf(0.95, tables, 0.05)


@pytest.mark.parametrize(("gain", "verdict"), [(0.25, "better"), (-0.25, "worse")])
def test_a_planted_effect_is_found(gain, verdict):
    rng = np.random.default_rng(1)
    found = [experiment(rng, gain=gain, by_dialogue=0.1, by_seed=0.05)[0].verdict for _ in range(30)]
    assert found.count(verdict) >= 28


def test_the_seeds_that_are_said_to_settle_it_mostly_do():
    rng, noise = np.random.default_rng(2), {"gain": 0.08, "by_seed": 0.15, "dialogues": 150}
    asked = [experiment(rng, **noise)[0].seeds_needed or 1000 for _ in range(41)]
    settled = [experiment(rng, seeds=int(np.median(asked)), **noise)[0].verdict == "better" for _ in range(40)]
    assert np.median(asked) > 10
    assert 0.55 <= np.mean(settled) <= 0.95


def test_no_number_of_seeds_settles_a_gain_on_one_dialogue():
    gold = np.arange(60) % 3
    reference = np.where(np.arange(60) < 6, (gold + 1) % 3, gold)
    effect = paired_effect(METRIC, split_of(gold, [6] * 10), np.tile(gold, (10, 1)), np.tile(reference, (10, 1)), 1)
    assert (effect.delta, effect.verdict) == (pytest.approx(10), "inconclusive")
    assert effect.outlook == "the test set is too small"


def test_on_identical_dialogues_the_interval_is_that_of_the_paired_t_test():
    rng = np.random.default_rng(3)
    gold, (ours, theirs) = rng.integers(3, size=30), rng.integers(3, size=(2, 6, 30))
    effect = paired_effect(METRIC, split_of(np.tile(gold, 4), [30] * 4), np.tile(ours, 4), np.tile(theirs, 4), 5)
    scores = ([METRIC(gold, run) for run in runs] for runs in (ours, theirs))
    assert effect.interval == pytest.approx(tuple(stats.ttest_rel(*scores).confidence_interval(0.99)))


@given(st.integers(0, 1000), st.sampled_from(["weighted", "macro", "micro-without:a"]))
def test_swapping_the_models_mirrors_the_effect_and_unlabelled_dialogues_do_not_count(seed, name):
    rng, metric = np.random.default_rng(seed), Metric(name, tuple("abc"))
    gold, (ours, theirs) = np.append(rng.integers(3, size=20), [UNLABELLED] * 4), rng.integers(3, size=(2, 3, 24))
    one = paired_effect(metric, split_of(gold, [4] * 6), ours, theirs, 1)
    other = paired_effect(metric, split_of(gold[:20], [4] * 5), theirs[:, :20], ours[:, :20], 1)
    assert (one.delta, *one.interval) == pytest.approx((-other.delta, -other.interval[1], -other.interval[0]))
    assert paired_effect(metric, split_of(gold, [4] * 6), ours, ours, 1).outlook == "no difference on any seed"


@pytest.mark.parametrize(("seeds", "by_seed"), [(5, 0.15), (5, 0), (1, 0)])
def test_the_interval_of_a_score_covers_the_truth_nineteen_times_in_twenty(seeds, by_seed):
    rng = np.random.default_rng(4)

    def scored(dialogues, seeds):
        gold, by_dialogue = rng.integers(3, size=dialogues * 8), np.repeat(rng.normal(0, 0.7, dialogues), 8)
        skill = by_dialogue + rng.normal(size=len(gold)) + rng.normal(0, by_seed, (seeds, 1))
        return split_of(gold, [8] * dialogues), np.where(skill > 0, gold, (gold + 1) % 3)

    intervals = np.array([score_interval(METRIC, *scored(40, seeds)) for _ in range(300)])
    assert 0.92 <= np.mean((intervals[:, 0] < 50) & (intervals[:, 1] > 50)) <= 0.985  # half the turns are right


def test_one_test_dialogue_is_refused():
    with pytest.raises(UserError, match="two test dialogues"):
        paired_effect(METRIC, split_of(np.arange(3), [3]), np.zeros((2, 3), int), np.ones((2, 3), int), 1)
