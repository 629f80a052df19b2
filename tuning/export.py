"""Print a study's best config as YAML, or as JSON with --json. It can also go to a file, and the model to a folder."""

import json
from argparse import Namespace

from hcan.cli import READING_OPTIONS, Answer, Parser, combine, run, user_path
from hcan.errors import UserError


def export(arguments: Namespace) -> Answer:
    from hcan.console import say
    from hcan.files import require_vacant, write_new
    from hcan.folders import RUNS, only_study
    from hcan.request import read_requests
    from tuning.artifacts import config_text, export_model
    from tuning.study import Study

    if arguments.dataset:
        folders = [request.existing_study() for request in read_requests(arguments)]
    else:
        folders = [only_study(arguments.out or RUNS, arguments.name)]
    if len(folders) > 1 and (arguments.to or arguments.model or not arguments.json):
        raise UserError("Export one data set at a time, or print several with --json.")
    if arguments.ensemble and not arguments.model:
        raise UserError("--ensemble says what --model writes. Add --model DIR.")
    answers = {}
    for study in map(Study, folders):
        if (config := study.winner) is None:
            raise UserError(f"The study in {study.folder} has no winner yet. Finish it with python -m tuning.search.")
        answer = answers[study.header.dataset] = Answer(config.document(), config_text(study, config).rstrip())
        if arguments.model:
            require_vacant(arguments.model)
            if not study.final_runs(config, with_weights=True):
                raise UserError("The winner has no model yet. Run the search command again to finish it.")
            export_model(study, config, arguments.model, arguments.ensemble)
            say(f"Model: {arguments.model}")
        if arguments.to:
            text = (json.dumps(answer.data, indent=2) if arguments.to.suffix.lower() == ".json" else answer.text) + "\n"
            write_new(arguments.to, text.encode())
            say(f"Config: {arguments.to}")
    return combine(answers)


if __name__ == "__main__":
    parser = Parser("tuning.export", __doc__, "--dataset", *READING_OPTIONS, "--encoder", "--allow", "--name", "--out")
    parser.add_argument("--to", type=user_path, metavar="FILE", help="write the config to this .yaml or .json file")
    parser.add_argument("--model", type=user_path, metavar="DIR", help="write the model to this new folder")
    parser.add_argument("--ensemble", action="store_true", help="all final seeds, not the best on validation")
    run(parser, export)
