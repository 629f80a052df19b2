"""The report's plots, each as an SVG image in a data address."""

import base64
from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import numpy as np

from hcan.drawing import BLUE, GREY, ORANGE, Axes, Figure, to_svg
from tuning.findings import Findings
from tuning.record import Record, Variant
from tuning.space import Choice, Space

VERDICT_COLOURS = {"better": BLUE, "worse": ORANGE, "inconclusive": "#333333"}
SHOWN_F1_RANGE = 8  # below the best trial


def _image[**P](draw: Callable[Concatenate[Figure, P], None]) -> Callable[P, str]:
    @wraps(draw)
    def render(*arguments: P.args, **options: P.kwargs) -> str:
        svg = to_svg(lambda figure: draw(figure, *arguments, **options), (4.4, 2.9))
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    return render


def _floor(trials: list[Record]) -> float:
    """Hopeless trials would flatten the rest, so they are drawn at this score."""
    scores = [trial.result.dev_f1 for trial in trials]
    return min(max(scores) - SHOWN_F1_RANGE, float(np.quantile(scores, 1 / 3)))


def _trials(axes: Axes, trials: list[Record], winner: int | None, position: Callable[[Record], float]) -> None:
    floor = _floor(trials)
    groups: dict[tuple[str, str], list[Record]] = {}
    for trial in sorted(trials, key=lambda trial: trial.trial == winner):
        colour = ORANGE if trial.trial == winner else BLUE if trial.result.status == "finished" else GREY
        groups.setdefault((colour, "v" if trial.result.dev_f1 < floor else "o"), []).append(trial)
    for (colour, marker), group in groups.items():
        scores = [max(trial.result.dev_f1, floor) for trial in group]
        axes.plot(list(map(position, group)), scores, marker, color=colour, markersize=4)


def _log_scale(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter("{x:g}" if high < 5 * low else "")


@_image
def progress(figure: Figure, trials: list[Record], winner: int | None) -> None:
    axes, ordered = figure.subplots(), sorted(trials, key=lambda trial: trial.clock_seconds or 0)
    _trials(axes, ordered, winner, lambda trial: trial.clock_seconds or 0)
    best = np.maximum.accumulate([trial.result.dev_f1 for trial in ordered])
    seconds = [trial.clock_seconds or 0 for trial in ordered]
    axes.step(seconds, best.clip(_floor(trials)), where="post", color=BLUE, linewidth=1)
    axes.set(xlabel="seconds of search", ylabel="validation F1", xlim=(0, None))


@_image
def cost(figure: Figure, trials: list[Record], winner: int | None) -> None:
    axes = figure.subplots()
    _trials(axes, trials, winner, lambda trial: trial.result.seconds / len(trial.result.epochs))
    axes.set(xlabel="seconds an epoch", ylabel="validation F1", xlim=(0, None))


@_image
def importance(figure: Figure, shares: dict[str, float]) -> None:
    axes = figure.subplots()
    axes.barh(list(shares), list(shares.values()), color=BLUE)
    axes.invert_yaxis()
    axes.set(xlabel="share of importance")


@_image
def parameter(figure: Figure, trials: list[Record], winner: int | None, space: Space, key: str) -> None:
    figure.set_size_inches(2.9, 2.1)
    axes, dimension = figure.subplots(), space.dimensions[key]
    if isinstance(dimension, Choice):
        options = sorted(dimension.choice)
        _trials(axes, trials, winner, lambda trial: options.index(trial.result.unit.config.flat()[key]))
        axes.set(xticks=range(len(options)), xticklabels=map(str, options), xlim=(-0.5, len(options) - 0.5))
    else:
        _trials(axes, trials, winner, lambda trial: trial.result.unit.config.flat()[key])
        axes.update_datalim([(dimension.low, 0), (dimension.high, 0)], updatey=False)
        if dimension.log:
            _log_scale(axes)
    axes.set(xlabel=key)


@_image
def forest(figure: Figure, findings: Findings) -> None:
    scores, pairs = findings.scores, findings.ablation.pairs
    figure.set_size_inches(7, 0.9 + 0.45 * len(pairs))
    axes = figure.subplots()
    axes.axvline(0, color=GREY, linewidth=1)
    for row, (variant, against) in enumerate(pairs):
        score, reference = scores[variant.name], scores[against.name]
        assert score.effect
        differences, colour = np.subtract(score.values, reference.values), VERDICT_COLOURS[score.effect.verdict]
        axes.plot(differences, row + np.linspace(0.14, 0.32, len(differences)), "o", color=GREY, markersize=3)
        axes.plot(score.effect.interval, (row, row), "|-", color=colour)
        axes.plot(score.effect.delta, row, "s", color=colour)
    axes.set(yticks=range(len(pairs)), yticklabels=[it.name for it, _ in pairs], ylim=(len(pairs) - 0.4, -0.5))
    axes.set(xlabel=f"test F1 minus that of {findings.references}")


@_image
def sensitivity(figure: Figure, findings: Findings, key: str, variants: list[Variant]) -> None:
    axes, ordered = figure.subplots(), sorted(variants, key=lambda variant: variant.changes[key])
    scores = np.array([findings.scores[variant.name].values for variant in ordered])  # [values, seeds]
    reference = findings.scores[findings.ablation.reference_of(variants[0]).name]
    axes.axhline(float(np.mean(reference.values)), color=GREY, linestyle="--", linewidth=1)
    axes.plot(scores, "o", color=GREY, markersize=3)
    axes.plot(scores.mean(1), "s-", color=BLUE)
    axes.set(xticks=range(len(ordered)), xticklabels=[str(variant.changes[key]) for variant in ordered])
    axes.set(xlabel=key, ylabel="test F1")
