"""Proposing configs with Optuna.

A proposal depends only on the plan, the trial's number and the trials so far. So nothing of Optuna's needs storing,
and a resumed search goes on as the uninterrupted one would have.
"""

import heapq
import random
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from hcan.config import Config
from hcan.files import digest
from hcan.unit import Result
from tuning.record import SearchPlan
from tuning.space import Choice, Range

RANDOM_TRIALS = 8  # before a sampler has enough to learn from
REMEMBERED = 64  # of the best trials, and of the latest; this keeps the time per proposal constant
SHORTLIST = 4  # of the sampler's proposals, of which the cheap ones are likelier to run
THRIFT = 2  # the odds fall with this power of the cost
SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "tpe": lambda seed: TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=True),
    "gp": lambda seed: GPSampler(seed=seed, n_startup_trials=RANDOM_TRIALS),
    "random": lambda seed: RandomSampler(seed),
}


def _distribution(dimension: Choice | Range) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.choice)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def relative_cost(config: Config) -> float:
    """Roughly the time of an epoch. It comes from the config alone, so that the hardware never steers a search."""
    loss = config.loss
    layers: int = config.flat()["backbone.layers" if config.model.backbone == "dagerc" else "model.lstm_layers"]
    passes = 2 if loss.noise_site == "input" and loss.beta > 0 and loss.adversarial else 1
    return passes * (config.model.width**2 * (2 + layers) / 3 + 6000 * (1 + layers))  # products, and fixed overhead


class Proposer:
    def __init__(self, plan: SearchPlan, thrift: float = THRIFT) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.plan, self.thrift = plan, thrift
        self.distributions = {key: _distribution(dimension) for key, dimension in plan.space.dimensions.items()}
        self.latest: deque[FrozenTrial] = deque()
        self.best: list[FrozenTrial] = []  # of those before the latest

    def as_trial(self, result: Result) -> FrozenTrial:
        """A pruned trial counts with its best score so far, and a failed one with 0, so that its kind is avoided."""
        values = result.unit.config.flat()
        params = {key: values[key] for key in self.distributions}
        score = 0 if result.status == "failed" else result.dev_f1
        return create_trial(params=params, distributions=self.distributions, value=score)

    def observe(self, result: Result) -> None:
        self.latest.append(self.as_trial(result))
        if len(self.latest) > REMEMBERED:
            self.best = heapq.nlargest(REMEMBERED, [*self.best, self.latest.popleft()], lambda trial: trial.value or 0)

    def propose(self, number: int, taken: Collection[str]) -> Config | None:
        """A config for trial `number` whose key is not `taken`, or None if the space has no more."""
        space, seed = self.plan.space, int(digest([self.plan.seed, number])[:8], 16)
        if number == 0 and not self.plan.cold:
            return space.config(space.first_trial())
        sources = (
            islice(self._ask(SAMPLERS[self.plan.sampler](seed)), SHORTLIST),
            # A sampler can keep coming back to the same points of a small space.
            islice(self._ask(RandomSampler(seed)), 32),
            space.grid(),
        )
        for points in sources:
            fresh = (config for config in map(space.config, points) if config.key not in taken)
            if shortlist := list(islice(fresh, SHORTLIST)):
                odds = [relative_cost(config) ** -self.thrift for config in shortlist]
                return random.Random(seed).choices(shortlist, odds)[0]
        return None

    def _ask(self, sampler: BaseSampler) -> Iterator[dict[str, Any]]:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials([*self.best, *self.latest])
        while True:
            with warnings.catch_warnings(action="ignore"):
                trial = study.ask(self.distributions)
            study.tell(trial, state=TrialState.FAIL)  # a sampler ignores it, whereas it steers clear of a running one
            yield trial.params


def importances(plan: SearchPlan, results: list[Result]) -> dict[str, float]:
    """Each key's share, the largest first (PED-ANOVA). Empty where there are too few trials to say."""
    if len(results) < RANDOM_TRIALS or len(plan.space.dimensions) < 2:
        return {}
    proposer = Proposer(plan)
    study = optuna.create_study(direction="maximize")
    study.add_trials(map(proposer.as_trial, results))
    with warnings.catch_warnings(action="ignore"):
        # Locally: against the whole space, the preference for cheap trials would read as merit.
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25, evaluate_on_local=True)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)
