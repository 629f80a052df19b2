"""Train a config on the final seeds and score the test split: by default the study's winner, or else --config."""

from argparse import Namespace
from contextlib import ExitStack

from hcan.cli import Answer, combine, run
from tuning.options import cluster_from, root_seed, training_parser


def retrain_all(arguments: Namespace) -> Answer:
    from hcan.request import read_requests
    from tuning.final import retrain
    from tuning.session import open_session
    from tuning.study import check_fit
    from tuning.summary import conclude

    arguments.config = arguments.config or "best"
    requests = read_requests(arguments)
    for request in requests:
        check_fit(request.study(), request.dataset, request.config)

    answers = {}
    with ExitStack() as exits:
        cluster = cluster_from(arguments, exits)
        for request in requests:
            with open_session(request, cluster, [request.config]) as session:
                final = retrain(session, request.config, root_seed(arguments, session.study), arguments.seeds)
                summary = conclude(session.study, final)
            data = {"config": final.config.document()} | summary.data
            answers[request.dataset.name] = Answer(data, f"\n{request.dataset.title}\n{summary.text}")
    return combine(answers)


if __name__ == "__main__":
    run(training_parser("tuning.retrain", __doc__), retrain_all)
