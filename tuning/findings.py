"""What a study's final runs say, with all that a reader needs to know in order to trust it."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from hcan.config import Config
from hcan.data.official import BENCHMARKS
from hcan.data.splits import Split
from hcan.metrics import UNLABELLED, Integers, Metric
from tuning.effects import FALSE_VERDICTS, Effect, paired_effect
from tuning.plan import is_slight
from tuning.record import Ablation, Record, Variant, no_context_config, retrain_stage
from tuning.study import Study


@dataclass(frozen=True)
class Score:
    """Test F1, with the runs behind it. A figure that nothing was trained for has none."""

    values: list[float]
    runs: list[Record] = field(default_factory=list)
    effect: Effect | None = None

    @classmethod
    def of(cls, runs: list[Record], effect: Effect | None = None) -> "Score":
        return cls([run.result.test_f1 or 0 for run in runs], runs, effect)


def metric_of(study: Study) -> Metric:
    return Metric(study.header.metric, study.features.splits.labels)


def held_out(study: Study) -> Split:
    assert study.features.splits.test
    return study.features.splits.test


def predictions(study: Study, runs: list[Record]) -> Integers:
    """[runs, test turns]"""
    return np.array([study.probabilities(run)["test"].argmax(1) for run in runs])


def majority_f1(study: Study, split: Split) -> float:
    labels = study.features.splits.train.labels
    return metric_of(study)(
        split.labels, np.full_like(split.labels, np.bincount(labels[labels != UNLABELLED]).argmax())
    )


def paper_f1(study: Study) -> float | None:
    header = study.header
    return BENCHMARKS[header.kind].paper_f1 if header.kind in BENCHMARKS and header.metric == "weighted" else None


def headline_config(study: Study) -> Config | None:
    """The winner; in a study without a search, the config last retrained, or else the one last ablated."""
    retrained = [it.result.unit.config for it in study.records if it.stage == retrain_stage(it.result.unit.config)]
    ablated = [ablation.variants[0].config for ablation in study.state.ablations.values()]
    return study.winner or next(reversed(ablated + retrained), None)


def trained_models(study: Study) -> dict[str, list[Record]]:
    config = headline_config(study)
    models = {"HCAN": config, "No context": config and no_context_config(config)}
    return {name: runs for name, it in models.items() if (runs := study.final_runs(it))}


def encoder_note(study: Study) -> str:
    encoder = study.header.encoder
    shared = (
        "one set of ready features" if not encoder else f"one {'fine-tuned' if encoder.epochs else 'frozen'} encoder"
    )
    return f"All seeds share {shared}, so the luck of fine-tuning an encoder is not in any spread or interval."


@dataclass(frozen=True)
class Findings:
    """Of one ablation that has run to its end."""

    study: Study
    key: str

    @classmethod
    def all_in(cls, study: Study) -> list["Findings"]:
        return [cls(study, key) for key, ablation in study.state.ablations.items() if ablation.looks]

    @cached_property
    def ablation(self) -> Ablation:
        return self.study.state.ablations[self.key]

    @cached_property
    def scores(self) -> dict[str, Score]:
        """By variant, the reference first."""
        study, (reference, *others) = self.study, self.ablation.variants
        seeds = self.ablation.seed_list(self.ablation.seeds_shown)
        runs = {it.name: study.runs_on(it.config, seeds) for it in self.ablation.variants}
        theirs, scores = predictions(study, runs[reference.name]), {reference.name: Score.of(runs[reference.name])}
        for variant in others:
            ours = predictions(study, runs[variant.name])
            effect = paired_effect(metric_of(study), held_out(study), ours, theirs, len(others))
            scores[variant.name] = Score.of(runs[variant.name], effect)
        return scores

    def is_slight(self, variant: Variant) -> bool:
        reference = self.ablation.variants[0]
        return variant is not reference and is_slight(variant, reference.config)

    @cached_property
    def first_look(self) -> int:
        """The fewest seeds on which a table has shown any of these comparisons, under whatever plan."""

        def pairs(ablation: Ablation) -> set[tuple[str, str]]:
            return {(ablation.variants[0].config.key, variant.config.key) for variant in ablation.variants[1:]}

        ablations = list(self.study.state.ablations.values())
        earlier = [it for it in ablations[: ablations.index(self.ablation)] if pairs(it) & pairs(self.ablation)]
        return min(look for it in [*earlier, self.ablation] for look in it.looks)

    @property
    def notes(self) -> list[str]:
        ablation, seeds = self.ablation, self.ablation.seeds_shown
        reference, others = ablation.variants[0].name, len(ablation.variants) - 1
        notes = [
            f"Test {self.study.header.metric} F1, mean ± SD of {seeds} paired seeds. Δ is against {reference}; its "
            f"{1 - FALSE_VERDICTS:.0%} interval covers seeds and the sampling of test dialogues, and is corrected for "
            f"{others} comparison{'s' * (others > 1)}.",
            f"Retuned: each variant had its own search of {ablation.retune_trials} trials. "
            "Its luck is not in the interval."
            if ablation.retune_trials
            else f"Not retuned: every variant keeps the other settings of {reference}.",
            encoder_note(self.study),
            f"Seeds were added after a first look at {self.first_look}, which makes a false verdict likelier."
            if self.first_look < seeds
            else "No seeds were added after a first look.",
        ]
        slight = filter(self.is_slight, ablation.variants)
        return notes + [f"{it.name} differs from {reference} in next to nothing, so it tests little." for it in slight]


@dataclass(frozen=True)
class Comparison:
    first: Study
    second: Study
    scores: tuple[Score, Score]  # the second has the effect


def compare_studies(studies: list[Study]) -> list[Comparison]:
    """Each pair of studies that scored the same test turns by the same metric, on at least two seeds."""

    def task(study: Study) -> tuple[object, ...]:
        return metric_of(study), held_out(study).labels.tobytes(), held_out(study).lengths.tobytes()

    scored = [(study, runs) for study in studies if len(runs := trained_models(study).get("HCAN", [])) > 1]
    pairs = [pair for pair in combinations(scored, 2) if task(pair[0][0]) == task(pair[1][0])]
    comparisons = []
    for (first, theirs), (second, ours) in pairs:
        if len(held_out(first).lengths) > 1:
            theirs, ours = theirs[: len(ours)], ours[: len(theirs)]
            both = predictions(second, ours), predictions(first, theirs)
            effect = paired_effect(metric_of(first), held_out(first), *both, len(pairs))
            comparisons.append(Comparison(first, second, (Score.of(theirs), Score.of(ours, effect))))
    return comparisons
