"""The figures that a stage's parent run carries in MLflow."""

import re
from statistics import mean, stdev

from tuning.findings import Findings
from tuning.record import Record


def run_metrics(children: list[Record], kind: str) -> dict[str, float | None]:
    """Mean and sample standard deviation. A search counts its pruned trials; other stages count only whole runs."""
    counted = ("finished", "pruned") if kind == "search" else ("finished",)
    scores: dict[str, list[float]] = {}
    for record in children:
        if record.result.status in counted:
            scores.setdefault("dev_f1", []).append(record.result.dev_f1)
            if record.result.test_f1 is not None:
                scores.setdefault("test_f1", []).append(record.result.test_f1)
            if kind == "confirm":
                scores.setdefault(f"trial_{record.trial}/dev_f1", []).append(record.result.dev_f1)
    summary: dict[str, float | None] = {"runs": len(children)}
    for name, values in scores.items():
        summary |= _spread(name, values)
    return summary


def _spread(name: str, values: list[float]) -> dict[str, float | None]:
    return {f"{name}_mean": mean(values), f"{name}_std": stdev(values) if len(values) > 1 else None}


def ablation_metrics(findings: Findings) -> dict[str, float | None]:
    summary: dict[str, float | None] = {}
    for number, (name, score) in enumerate(findings.scores.items()):
        plain = re.sub(r"\W", "_", name)  # MLflow refuses most punctuation
        prefix = name if plain == name else f"{plain}-{number}"
        summary |= _spread(f"{prefix}/test_f1", score.values)
        if effect := score.effect:
            low, high = effect.interval
            summary |= {f"{prefix}/delta": effect.delta, f"{prefix}/delta_low": low, f"{prefix}/delta_high": high}
    return summary
