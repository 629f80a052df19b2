"""What a command says when it is done."""

from pathlib import Path
from typing import Any

from hcan.cli import Answer
from hcan.console import bracketed, spread, table
from tuning.artifacts import write_final
from tuning.final import Final
from tuning.findings import Findings, baseline_title, ensemble_scores, held_out, majority_f1, mean_interval, paper_f1
from tuning.record import Record, Selection, scores_of
from tuning.reporting.files import refresh_report
from tuning.reporting.tables import ablation_table, study_titles
from tuning.space import Space
from tuning.study import Study
from tuning.tracking import tracking_uri, without_credentials


def describe_winner(title: str, selection: Selection, space: Space) -> str:
    winner, values = selection.candidates[0], selection.config.flat()
    confirmed = f"validation F1 {spread(winner.dev_f1)} on fresh seeds" if winner.dev_f1 else "not confirmed"
    rows = [
        (f"  {key}", f"{values[key]:.3g}" if isinstance(values[key], float) else values[key])
        for key in space.dimensions
    ]
    return f"\n{title}: trial {winner.trial} wins, of {selection.trials} ({confirmed})\n{table(rows)}\n"


def conclude(study: Study, final: Final) -> Answer:
    """Write the files of a retrained config, and sum it up."""
    header, files, report = study.header, write_final(study, final.config), refresh_report(study)
    ours, no_context, paper = _scores(study, final.runs), _scores(study, final.no_context), paper_f1(study)
    splits = {"dev_f1": study.features.splits.dev, "test_f1": held_out(study)}
    majority_class = {name: majority_f1(study, split) for name, split in splits.items()}
    seeds = f"{len(final.runs)} seed{'s' * (len(final.runs) > 1)}"
    ensemble = ensemble_scores(study, final.runs) if final.runs[1:] else None
    rows = [
        _row(f"{final.config.title}, {seeds}", ours),
        *([_row("Their ensemble", ensemble)] if ensemble else []),
        _row(f"{baseline_title(study)}, {seeds}", no_context),
        _row("Majority class", majority_class),
        *([("HCAN in the paper (RoBERTa-large)", "", f"{paper:.2f}", "")] if paper else []),
    ]
    data: dict[str, Any] = {
        **ours,
        "seeds": [run.result.unit.seed for run in final.runs],
        "metric": header.metric,
        "synthetic": header.kind == "demo",
        "ensemble": ensemble,
        "no_context": no_context,
        "majority_class": majority_class,
        "paper_test_f1": paper,
        "study": str(study.folder),
        "files": str(files),
        "report": str(report),
    }
    names = ", ".join(
        name for name in ("best.yaml", "config.yaml", "trials.parquet", "model") if (files / name).exists()
    )
    lines = [
        table(rows, (f"{header.metric} F1, mean ± SD", "validation", "test", "95% interval")),
        f"\nFiles:  {files}  ({names})",
        _where(report),
    ]
    return Answer(data, "\n".join(lines))


def _scores(study: Study, runs: list[Record]) -> dict[str, Any]:
    return {**scores_of(runs), "test_interval": mean_interval(study, runs)}


def _row(title: str, scores: dict[str, Any]) -> tuple[str, ...]:
    figures = (spread(it if isinstance(it, list) else [it]) for it in (scores["dev_f1"], scores["test_f1"]))
    return title, *figures, bracketed(interval) if (interval := scores.get("test_interval")) else ""


def _where(report: Path) -> str:
    return f"Report: {report}\nMLflow: {without_credentials(tracking_uri())}  (run `mlflow ui`)"


def summarise_ablation(findings: Findings, tables: Path, report: Path) -> Answer:
    study, ablation, variants = findings.study, findings.ablation, []
    for variant in ablation.variants:
        score = findings.scores[variant.name]
        variants.append(
            {
                "name": variant.name,
                "reference": ablation.reference_of(variant).name,
                **scores_of(score.runs),
                **{key: getattr(score.effect, key, None) for key in ("delta", "interval", "verdict", "outlook")},
                "seeds_needed": score.effect.seeds_needed if score.effect and score.effect.outlook else None,
                "slight": findings.is_slight(variant),
                "runs": [run.id for run in score.runs],
                "config": variant.config.document(),
            }
        )
    data = {
        "variants": variants,
        "seeds": ablation.seed_list(ablation.seeds_shown),
        "retune_trials": ablation.retune_trials,
        "notes": findings.notes,
        "study": str(study.folder),
        "tables": str(tables),
        "report": str(report),
    }
    shown = ablation_table([findings], study_titles([study]))
    lines = ["", table(shown.body, shown.header), "", *shown.notes, "", f"Tables: {tables}", _where(report)]
    return Answer(data, "\n".join(lines))
