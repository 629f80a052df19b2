"""Write report.html, and tables as Markdown, CSV and LaTeX, from one or several studies: by default all in runs/."""

from argparse import Namespace
from pathlib import Path

from hcan.cli import Answer, Parser, run, user_path
from hcan.errors import UserError


def report(arguments: Namespace) -> Answer:
    from hcan.folders import RUNS, studies_in, study_roots
    from tuning.reporting.files import TABLES_FOLDER, require_ours, write_report
    from tuning.study import Study

    roots = arguments.studies
    if not roots or arguments.dataset or arguments.out:
        roots = roots + study_roots(arguments.dataset, arguments.out)
    folders: dict[Path, Path] = {}
    for root in roots:
        if not (found := studies_in(root, arguments.name)):
            raise UserError(f"There is no such study in {root}. python -m tuning.status lists the studies here.")
        folders |= {folder.resolve(): folder for folder in found}
    studies = [Study(folder) for folder in folders.values()]
    if arguments.to or len(studies) > 1:
        require_ours(target := arguments.to or RUNS / "report")
    else:
        target = studies[0].folder
    path = write_report(studies, target)
    data = {"report": str(path), "tables": str(target / TABLES_FOLDER), "studies": list(map(str, folders.values()))}
    text = f"Report: {data['report']}\nTables: {data['tables']}"
    if arguments.mlflow:
        data["mlflow"] = replay(list(folders.values()))
        text += f"\nMLflow: {data['mlflow']}"
    return Answer(data, text)


def replay(folders: list[Path]) -> str:
    from tuning.study import Study, locked
    from tuning.tracking import Tracker, tracking_uri, without_credentials

    for folder in folders:
        with locked(folder):
            (study := Study(folder)).end_abandoned_stages()
            with Tracker(study) as tracker:
                pass
        if tracker.is_behind:
            raise UserError(f"MLflow did not take {folder}. Check MLFLOW_TRACKING_URI, and run this again.")
    return without_credentials(tracking_uri())


if __name__ == "__main__":
    parser = Parser("tuning.report", __doc__, "--dataset", "--name", "--out")
    add = parser.add_argument
    add("studies", nargs="*", type=user_path, metavar="STUDY", help="a study's folder, or a folder of studies")
    add("--to", type=user_path, metavar="DIR", help="default: the study's folder, or runs/report for several")
    add("--mlflow", action="store_true", help="also send whatever the current tracking store lacks of these studies")
    run(parser, report)
