"""List the studies here, with their progress and best score. It also works while they run."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from hcan.cli import Answer, Parser, run
from hcan.errors import UserError


def status(arguments: Namespace) -> Answer:
    from hcan.console import spread, table
    from hcan.folders import studies_in, study_roots

    roots = study_roots(arguments.dataset, arguments.out)
    folders = [folder for root in roots for folder in studies_in(root, arguments.name)]
    studies = [describe_study(folder) for folder in folders]
    rows = [
        (
            it["study"],
            it["state"],
            f"{it['trials']}" + (f"/{it['trial_budget']}" if it["trial_budget"] else ""),
            it["failed"],
            f"{it['best_dev_f1']:.2f}" if it["best_dev_f1"] is not None else "",
            spread(it["test_f1"]) if it["test_f1"] else "",
        )
        for it in studies
        if "error" not in it
    ]
    lines = [table(rows, ("study", "state", "trials", "failed", "best trial", "winner on test"))] if rows else []
    lines += [it["error"] for it in studies if "error" in it]
    return Answer({"studies": studies}, "\n".join(lines) or f"No studies in {', '.join(map(str, roots))}.")


def describe_study(folder: Path) -> dict[str, Any]:
    from tuning.record import retrain_stage, scores_of
    from tuning.selection import best_trials
    from tuning.study import Study, is_in_use

    try:
        study = Study(folder)
    except UserError as error:
        return {"study": str(folder), "state": "unreadable", "error": str(error)}
    state, best = study.state, best_trials(study.trials, 1)
    latest = max(state.stages.values(), key=lambda stage: stage.ended or float("inf"), default=None)
    retraining = state.stages.get(retrain_stage(study.winner)) if study.winner else None
    awaits_retraining = study.winner and not (retraining and retraining.status == "finished")
    if is_in_use(folder):
        summary = f"running {latest.kind}" if latest and latest.status == "running" else "running"
    elif latest and latest.status == "failed":
        summary = f"failed in {latest.kind}"
    elif latest and latest.status == "finished" and latest.kind != "search" and not awaits_retraining:
        summary = "finished"
    else:
        summary = "interrupted"
    return {
        "study": str(folder),
        "dataset": study.header.dataset,
        "state": summary,
        "trials": len(study.trials),
        "trial_budget": state.budget and state.budget.trials,
        "failed": sum(record.result.status == "failed" for record in study.trials),
        "best_dev_f1": best[0].result.dev_f1 if best else None,
        **scores_of(study.final_runs(study.winner)),
    }


if __name__ == "__main__":
    run(Parser("tuning.status", __doc__, "--dataset", "--name", "--out"), status)
