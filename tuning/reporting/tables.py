"""Tables in the paper's shape: a row for each model, and a group of columns for each data set."""

from collections import Counter
from dataclasses import dataclass

from hcan.console import bracketed, spread
from tuning.findings import (
    Comparison,
    Findings,
    Score,
    encoder_note,
    held_out,
    majority_f1,
    mean_interval,
    paper_f1,
    reads_context,
    trained_models,
)
from tuning.study import Study


@dataclass(frozen=True)
class Column:
    title: str
    scores: dict[str, Score]  # by row
    notes: list[str]


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[Column]

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for column in self.columns for row in column.scores))

    @property
    def has_effects(self) -> bool:
        return any(score.effect for column in self.columns for score in column.scores.values())

    @property
    def header(self) -> list[str]:
        more = ["Δ [interval]", "verdict"] * self.has_effects
        return ["", *(title for column in self.columns for title in (column.title, *more))]

    @property
    def body(self) -> list[list[str]]:
        return [[row, *(text for it in self.columns for text in self._texts(it.scores.get(row)))] for row in self.rows]

    def _texts(self, score: Score | None) -> list[str]:
        texts = [spread(score.values) if score else ""]
        if score and (effect := score.effect):
            low, high = effect.interval
            outlook = f": {effect.outlook}" if effect.outlook else ""
            return [*texts, f"{effect.delta:+.2f} [{low:+.2f}, {high:+.2f}]", effect.verdict + outlook]
        return texts + ["", ""] * self.has_effects

    @property
    def notes(self) -> list[str]:
        """A note that holds for only some columns names them."""
        notes = []
        for note in dict.fromkeys(note for column in self.columns for note in column.notes):
            titles = [column.title for column in self.columns if note in column.notes]
            notes.append(note if len(titles) == len(self.columns) else f"{', '.join(titles)}: {note}")
        return notes

    @property
    def sources(self) -> list[tuple[str, str]]:
        """Each trained cell, and the ids of its runs."""
        cells = ((f"{it.title}, {row}", score) for it in self.columns for row, score in it.scores.items())
        return [(cell, " ".join(run.id for run in score.runs)) for cell, score in cells if score.runs]


def study_titles(studies: list[Study]) -> dict[Study, str]:
    """As short as tells them apart."""

    def ever_longer(study: Study) -> tuple[str, ...]:
        data = study.header.dataset + " (synthetic)" * (study.header.kind == "demo")
        named = f"{data}, {study.folder.resolve().name}"
        return data, named, f"{named} #{studies.index(study) + 1}"

    uses = Counter(title for study in studies for title in ever_longer(study))
    return {study: next(title for title in ever_longer(study) if uses[title] == 1) for study in studies}


def results_table(titles: dict[Study, str]) -> Table:
    columns = []
    for study, title in titles.items():
        if models := trained_models(study):
            scores = {name: Score.of(runs) for name, runs in models.items()}
            scores["Majority class"] = Score([majority_f1(study, held_out(study))])
            if paper := paper_f1(study):
                scores["HCAN in the paper (RoBERTa-large)"] = Score([paper])
            seeds = ", ".join(f"{len(runs)} for {name}" for name, runs in models.items())
            notes = [f"Test {study.header.metric} F1, mean ± SD over seeds: {seeds}."]
            intervals = {name: it for name, runs in models.items() if (it := mean_interval(study, runs))}
            if listed := ", ".join(f"{name} {bracketed(it)}" for name, it in intervals.items()):
                notes.append(f"95% intervals, over seeds and the sampling of test dialogues: {listed}.")
            columns.append(Column(title, scores, [*notes, encoder_note(study)]))
    return Table("Results", columns)


def ablation_table(ablations: list[Findings], titles: dict[Study, str]) -> Table:
    """Ablations of one plan. Where a study has several, they are told apart by the end of their key."""
    plan, columns = ablations[0].ablation.plan, []
    for it in ablations:
        has_several = sum(other.plan == plan for other in it.study.state.ablations.values()) > 1
        columns.append(Column(titles[it.study] + f", {it.key[-6:]}" * has_several, it.scores, it.notes))
    return Table(f"Ablation: {plan}", columns)


def comparison_table(comparison: Comparison, titles: dict[Study, str]) -> Table:
    first, second = titles[comparison.first], titles[comparison.second]
    notes = [
        f"Test {comparison.first.header.metric} F1, mean ± SD of {len(comparison.scores[0].runs)} seeds each. The 95% "
        "interval covers seeds and the sampling of test dialogues, and is corrected for the pairs of studies compared.",
        "Each study has one encoder and one search, whose luck is not in the interval.",
        *(
            f"The encoder of {titles[it]} reads speakers and earlier turns."
            for it in (comparison.first, comparison.second)
            if reads_context(it)
        ),
    ]
    scores = dict(zip((first, second), comparison.scores, strict=True))
    models = dict.fromkeys(score.runs[0].result.unit.config.title for score in comparison.scores)
    return Table(f"{second} against {first}", [Column(" / ".join(models), scores, notes)])
