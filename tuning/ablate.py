"""Train variants of a config on paired seeds, and say which differences in test F1 are real.

The same command resumes an ablation, and more --seeds extend it.
"""

from argparse import Namespace
from contextlib import ExitStack
from typing import TYPE_CHECKING

from hcan.cli import Answer, bounded, combine, run
from hcan.errors import UserError
from tuning.options import cluster_from, root_seed, training_parser

if TYPE_CHECKING:
    from hcan.request import Request
    from tuning.ablation import Retuning
    from tuning.record import Variant


def ablate_all(arguments: Namespace) -> Answer:
    from hcan.request import read_requests
    from tuning.ablation import ablate
    from tuning.findings import Findings
    from tuning.plan import SHIPPED_PLANS, hosts_in, load_plan, plan_file
    from tuning.reporting.files import refresh_report, write_ablation_tables
    from tuning.session import open_session
    from tuning.study import check_fit
    from tuning.summary import summarise_ablation

    if arguments.space and not arguments.retune:
        raise UserError("--space says what --retune searches. Add --retune N, or drop it.")
    path, planned = plan_file(arguments.plan), []
    name = next((name for name, shipped in SHIPPED_PLANS.items() if shipped == path), path.stem)
    for request in read_requests(arguments):
        bases = bases_of(request, hosts_in(path))
        variants = load_plan(path, *(base.config for base in bases))
        check_fit(bases[0].study(), request.dataset, bases[0].config)
        planned.append((bases[0], variants, retuning_of(bases, variants) if arguments.retune else None))

    answers = {}
    with ExitStack() as exits:
        cluster = cluster_from(arguments, exits)
        for request, variants, retuning in planned:
            with open_session(request, cluster, [it.config for it in variants]) as session:
                study = session.study
                key = ablate(session, name, variants, root_seed(arguments, study), arguments.seeds, retuning)
                findings = Findings(study, key)
                tables, report = write_ablation_tables(findings), refresh_report(study)
            answers[request.dataset.name] = summarise_ablation(findings, tables, report)
    return combine(answers)


def bases_of(request: "Request", hosts: list[str]) -> list["Request"]:
    """The request once for each base config: the user's if they name one, or else the plan's hosts or the winner."""
    if request.arguments.config or (hosts and "model.backbone" in request.overrides):
        return [request]
    bases = [request.with_options(config=source) for source in hosts or ["best"]]
    if len({(base.config.encoder, base.config.train.metric) for base in bases}) > 1:
        raise UserError(
            "The plan's hosts differ in their encoder or metric. Choose for all with --encoder and --metric."
        )
    return bases


def retuning_of(bases: list["Request"], variants: list["Variant"]) -> "Retuning":
    from tuning.ablation import Retuning, space_for

    by_host = dict(zip(dict.fromkeys(variant.host for variant in variants), bases, strict=True))
    spaces = [space_for(variant, by_host[variant.host]) for variant in variants]
    return Retuning(bases[0].arguments.retune, spaces)


if __name__ == "__main__":
    parser = training_parser("tuning.ablate", __doc__, seeds=10, least_seeds=2)
    add = parser.add_argument
    add(
        "--plan",
        default="default",
        metavar="FILE",
        help="the variants: default (the paper's), fine, plugins, or a file",
    )
    add("--retune", type=bounded(int, 1), metavar="N", help="first give every variant a search of N trials")
    add("--space", metavar="FILE", help="what --retune searches (default: the study's space, or the data set's)")
    run(parser, ablate_all)
