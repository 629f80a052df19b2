"""report.html: one file that loads nothing and runs no script."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from tuning.findings import Findings, headline_config, headline_runs
from tuning.record import Variant
from tuning.reporting import diagnosis, figures
from tuning.reporting.tables import Table, ablation_table
from tuning.sampling import importances
from tuning.study import Study

MAX_CONFUSION_CLASSES = 50


def render_page(titles: dict[Study, str], overview: list[Table], fingerprint: str) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    studies = [_study(study, titles) for study in titles]
    return template.render(overview=overview, studies=studies, fingerprint=fingerprint)


def _study(study: Study, titles: dict[Study, str]) -> dict[str, Any]:
    config, runs, labels = headline_config(study), headline_runs(study), study.features.splits.labels
    shows_confusion = len(labels) <= MAX_CONFUSION_CLASSES
    return {
        "title": titles[study],
        "header": study.header,
        "config": config and config.to_yaml(),
        "search": _search(study),
        "ablations": [_ablation(findings, titles) for findings in Findings.all_in(study)],
        "left_out": [
            f"{it.plan}, {key[-6:]}" for key, it in study.state.ablations.items() if not Findings(study, key).is_whole
        ],
        "labels": labels,
        "breakdown": diagnosis.breakdown(study) if runs else None,
        "confusion": diagnosis.confusion(study, runs).tolist() if runs and shows_confusion else None,
        "compute": diagnosis.compute_used(study),
    }


def _search(study: Study) -> dict[str, Any] | None:
    trials = [trial for trial in study.trials if trial.result.status != "failed"]
    if not (trials and study.state.plan):
        return None
    space, winner = study.state.plan.space, study.state.selections[-1].candidates[0].trial if study.winner else None
    plots = {
        "Best score against time": figures.progress(trials, winner),
        "F1 against cost": figures.cost(trials, winner),
    }
    if shares := importances(study.state.plan, [trial.result for trial in trials]):
        plots["Parameter importance"] = figures.importance(shares)
    return {
        "trials": len(study.trials),
        "failed": len(study.trials) - len(trials),
        "luck": diagnosis.seed_luck(study) if study.winner else "There is no winner yet.",
        "edges": diagnosis.edge_notices(study) if study.winner else [],
        "plots": plots,
        "parameters": {key: figures.parameter(trials, winner, space, key) for key in shares or space.dimensions},
    }


def _ablation(findings: Findings, titles: dict[Study, str]) -> dict[str, Any]:
    sweeps: dict[tuple[str, str], list[Variant]] = {}
    for variant in findings.ablation.variants:
        if variant.sweep:
            sweeps.setdefault(variant.sweep, []).append(variant)
    return {
        "table": ablation_table([findings], titles),
        "forest": figures.forest(findings),
        "sweeps": {name: figures.sensitivity(findings, key, variants) for (name, key), variants in sweeps.items()},
        "variants": findings.ablation.variants,
    }
