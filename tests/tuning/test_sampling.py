from statistics import mean

import pytest

from hcan.unit import Epoch, Result, Unit
from tests.helpers import tiny_config
from tuning.record import SearchPlan
from tuning.sampling import Proposer, importances
from tuning.space import Choice, Range, Space

ALPHA = {"loss.alpha": Range(low=0.0, high=1.0)}


def search(dimensions, trials, sampler="tpe", seed=0, cold=True):
    """The score peaks at α = 0.8."""
    plan = SearchPlan(space=Space(base=tiny_config(), dimensions=dimensions), seed=seed, sampler=sampler, cold=cold)
    proposer, configs = Proposer(plan), []
    for number in range(trials):
        if config := proposer.propose(number, {config.key for config in configs}):
            epoch = Epoch(losses={}, dev_f1=100 - 100 * abs(config.loss.alpha - 0.8), train_seconds=1, seconds=1)
            unit = Unit(config=config, data_hash="", seed=0)
            proposer.observe(Result(unit=unit, status="finished", epochs=(epoch,), started=0, ended=0))
            configs.append(config)
    return configs


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_sampler_closes_in_on_the_peak(sampler):
    guided, blind = (
        mean(abs(it.loss.alpha - 0.8) for it in search(ALPHA, 20, name)[12:]) for name in (sampler, "random")
    )
    assert guided < blind / 2


def test_the_seed_decides_the_proposals_and_cold_drops_the_first_trial():
    assert search(ALPHA, 3) == search(ALPHA, 3) != search(ALPHA, 3, seed=1)
    assert search(ALPHA, 1, cold=False) == [tiny_config()] != search(ALPHA, 1)


def test_a_finite_space_is_covered_without_a_repeat():
    configs = search({"model.lstm_layers": Range(low=1, high=6), "loss.alpha": Choice(choice=[0.1, 0.5, 0.8])}, 20)
    assert len(configs) == len(set(configs)) == 18


def test_cheap_configs_are_tried_more_often_but_not_only():
    widths = [it.model.width for it in search(ALPHA | {"model.width": Choice(choice=[64, 256])}, 100, "random")]
    assert 0 < widths.count(256) < 30


def test_importance_goes_to_the_key_that_makes_trials_good():
    """A high β makes a trial the worst; only a high α makes it the best."""
    dimensions = ALPHA | {"loss.beta": Range(low=0.0, high=1.0)}
    plan = SearchPlan(space=Space(base=tiny_config(), dimensions=dimensions), seed=0, sampler="random", cold=True)
    results = []
    for config in search(dimensions, 60, "random"):
        score = 0 if config.loss.beta > 0.8 else 10 + config.loss.alpha
        epochs = (Epoch(losses={}, dev_f1=score, train_seconds=1, seconds=1),)
        results.append(Result(unit=Unit(config=config, data_hash="", seed=0), epochs=epochs, started=0, ended=0))
    assert importances(plan, results)["loss.alpha"] > 0.7
