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
    from tuning.plan import SHIPPED_PLANS, load_plan, plan_file
    from tuning.reporting.files import refresh_report, write_ablation_tables
    from tuning.session import open_session
    from tuning.study import check_fit
    from tuning.summary import summarise_ablation

    if arguments.space and not arguments.retune:
        raise UserError("--space says what --retune searches. Add --retune N, or drop it.")
    arguments.config = arguments.config or "best"
    path, planned = plan_file(arguments.plan), []
    name = next((name for name, shipped in SHIPPED_PLANS.items() if shipped == path), path.stem)
    for request in read_requests(arguments):
        variants = load_plan(path, request.config)
        check_fit(request.study(), request.dataset, request.config)
        planned.append((request, variants, retuning_of(request, variants) if arguments.retune else None))

    answers = {}
    with ExitStack() as exits:
        cluster = cluster_from(arguments, exits)
        for request, variants, retuning in planned:
            with open_session(request, cluster) as session:
                study = session.study
                key = ablate(session, name, variants, root_seed(arguments, study), arguments.seeds, retuning)
                findings = Findings(study, key)
                tables, report = write_ablation_tables(findings), refresh_report(study)
            answers[request.dataset.name] = summarise_ablation(findings, tables, report)
    return combine(answers)


def retuning_of(request: "Request", variants: list["Variant"]) -> "Retuning":
    """Every variant starts from the untuned default, since the base config may have been tuned for the full model."""
    from hcan.folders import STUDY_FILE
    from hcan.presets import resolve_config
    from tuning.ablation import Retuning
    from tuning.space import Space, load_space, space_file
    from tuning.study import Study

    argument, kind = request.arguments.space, request.dataset.kind
    plan = Study(request.study()).state.plan if not argument and (request.study() / STUDY_FILE).exists() else None
    if plan:
        space = Space(base=request.config, dimensions=plan.space.dimensions).fixing(request.overrides, "--set")
    else:
        space = load_space(space_file(argument, kind), request.config, request.overrides)
    space = space.starting_from(resolve_config(None, official=kind, default_encoder=None))
    return Retuning(request.arguments.retune, [space.fixing(it.changes, f"variant {it.name}") for it in variants])


if __name__ == "__main__":
    parser = training_parser("tuning.ablate", __doc__, seeds=10, least_seeds=2)
    add = parser.add_argument
    add("--plan", default="default", metavar="FILE", help="the variants: default (the paper's), fine, or a file")
    add("--retune", type=bounded(int, 1), metavar="N", help="first give every variant a search of N trials")
    add("--space", metavar="FILE", help="what --retune searches (default: the study's space, or the data set's)")
    run(parser, ablate_all)
