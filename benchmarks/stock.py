"""The search baseline: Ray Tune with OptunaSearch, ASHA and the MLflow callback, around the plain model."""

import os
import time
from argparse import Namespace
from itertools import accumulate
from pathlib import Path
from typing import Any

from benchmarks.common import compared_space
from hcan.cli import Answer, Parser, run
from hcan.data.features import read_features
from hcan.data.splits import Splits
from tuning.connection import PRIVATE, connect
from tuning.space import Choice, Space
from tuning.variables import MLFLOW_DEFAULTS

TRIALS = 24


def _objective(params: dict[str, Any], splits: Splits, space: Space) -> None:
    from ray import tune

    from benchmarks.plain import epochs

    for peak in accumulate((score for _, score in epochs(splits, space.config(params))), max):
        tune.report({"peak": peak})


def search(arguments: Namespace) -> Answer:
    os.environ.update(MLFLOW_DEFAULTS)
    start, space = time.perf_counter(), compared_space()
    with connect(PRIVATE):
        import ray
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.search.optuna import OptunaSearch

        domains = {
            key: tune.choice(it.choice)
            if isinstance(it, Choice)
            else (tune.loguniform if it.log else tune.uniform)(it.low, it.high)
            for key, it in space.dimensions.items()
        }
        splits = read_features(Path(arguments.dataset[0])).splits.without_test()
        how = tune.TuneConfig("max", "peak", OptunaSearch(seed=arguments.seed), num_samples=TRIALS, reuse_actors=True)
        how.scheduler = tune.schedulers.ASHAScheduler(max_t=space.base.train.epochs, grace_period=2, reduction_factor=3)
        how.max_concurrent_trials = int(ray.cluster_resources()["CPU"])
        where = tune.RunConfig(
            "stock", str(Path.cwd()), callbacks=[MLflowLoggerCallback("sqlite:///mlflow.db", experiment_name="stock")]
        )
        objective = tune.with_parameters(_objective, splits=splits, space=space)
        grid = tune.Tuner(objective, param_space=domains, tune_config=how, run_config=where).fit()
        best: Any = grid.get_best_result().config
        return Answer({"search_seconds": time.perf_counter() - start, "best_config": space.config(best).document()}, "")


if __name__ == "__main__":
    run(Parser("benchmarks.stock", __doc__, "--dataset", "--seed"), search)
