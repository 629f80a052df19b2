"""Prepare features, search for a config, confirm the best few on fresh seeds, retrain the winner and export it.

The same command resumes a study, and a larger budget extends it.
"""

import time
from argparse import Namespace
from contextlib import ExitStack

from hcan.cli import Answer, Parser, bounded, combine, run
from tuning.options import cluster_from, duration, training_parser

DEFAULT_TRIALS = 40
DEMO_TRIALS = 10


def search(arguments: Namespace) -> Answer:
    start = time.monotonic()
    from hcan.request import read_requests
    from tuning.artifacts import write_winner
    from tuning.final import retrain
    from tuning.record import Budget, SearchPlan
    from tuning.searches import SearchLog
    from tuning.selection import choose_winner
    from tuning.session import open_session
    from tuning.space import backbone_in, load_space, space_file
    from tuning.study import check_fit
    from tuning.summary import conclude, describe_winner

    plans = []
    for request in read_requests(arguments):  # a mistake about the last data set must not wait for the first
        if arguments.space and (backbone := backbone_in(space_file(arguments.space, None))):
            request = request.with_options(set=[f"model.backbone={backbone}", *arguments.set])
        path = space_file(arguments.space, request.dataset.kind, request.config.model.backbone)
        space = load_space(path, request.config, request.overrides)
        check_fit(request.study(), request.dataset, request.config)
        plan = SearchPlan(space=space, seed=arguments.seed or 0, sampler=arguments.sampler, cold=arguments.cold)
        default_trials = DEMO_TRIALS if request.dataset.kind == "demo" else DEFAULT_TRIALS
        budget = Budget(trials=arguments.trials or (None if arguments.time else default_trials), seconds=arguments.time)
        plans.append((request, plan, budget))

    answers = {}
    with ExitStack() as exits:
        cluster = cluster_from(arguments, exits)
        for request, plan, budget in plans:
            if arguments.dry_run:
                from tuning.estimate import estimate

                answers[request.dataset.name] = estimate(request, plan, budget, arguments.seeds, cluster.resources)
                continue
            with open_session(request, cluster, [plan.space.base]) as session:
                spent_seconds = time.monotonic() - start - session.encoding_seconds
                selection = choose_winner(session, SearchLog(session.study), plan, budget, spent_seconds)
                search_seconds = time.monotonic() - start
                write_winner(session.study)
                final = retrain(session, selection.config, plan.seed, arguments.seeds)
                summary = conclude(session.study, final)
            data = {
                "best_config": final.config.document(),
                "trials": selection.trials,
                "search_seconds": search_seconds,
            }
            text = f"{describe_winner(request.dataset.title, selection, plan.space)}\n{summary.text}"
            answers[request.dataset.name] = Answer(data | summary.data, text)
            start = time.monotonic()
    return combine(answers)


def parser() -> Parser:
    parser = training_parser("tuning.search", __doc__)
    add = parser.add_argument
    add("--space", metavar="FILE", help="the search space (default: the backbone's or the data set's own)")
    add("--trials", type=bounded(int, 1), metavar="N", help=f"default: {DEFAULT_TRIALS}, or no limit with --time")
    add("--time", type=duration, help="limit for search and confirm together, such as 90s, 20m or 2h")
    add("--cold", action="store_true", help="do not start with the prepared first trial")
    add("--sampler", choices=["tpe", "gp", "random"], default="tpe", help="Optuna's sampler (default: tpe)")
    add("--dry-run", action="store_true", help="say what was understood of the data, and estimate the time")
    return parser


if __name__ == "__main__":
    run(parser(), search)
