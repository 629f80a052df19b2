"""What a study's final runs say, with all that a reader needs to know in order to trust it."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from hcan.config import Config
from hcan.data.official import BENCHMARKS
from hcan.data.splits import Split
from hcan.metrics import UNLABELLED, Integers, Metric
from tuning.effects import FALSE_VERDICTS, Effect, allows_interval, paired_effect, score_interval
from tuning.plan import is_slight
from tuning.record import Ablation, Record, Variant, no_context_config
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


def mean_interval(study: Study, runs: list[Record]) -> tuple[float, float] | None:
    """For their mean test F1. One seed says nothing of the others, so it has none."""
    return _interval(study, predictions(study, runs)) if runs[1:] else None


def ensemble_scores(study: Study, runs: list[Record]) -> dict[str, Any]:
    """Of the mean of the runs' probabilities."""
    each, metric = [study.probabilities(run) for run in runs], metric_of(study)
    dev, test = (np.mean([it[name] for it in each], 0).argmax(1) for name in ("dev", "test"))
    return {
        "dev_f1": metric(study.features.splits.dev.labels, dev),
        "test_f1": metric(held_out(study).labels, test),
        "test_interval": _interval(study, test[None]),
    }


def _interval(study: Study, predicted: Integers) -> tuple[float, float] | None:
    return score_interval(metric_of(study), held_out(study), predicted) if allows_interval(held_out(study)) else None


def majority_f1(study: Study, split: Split) -> float:
    labels = study.features.splits.train.labels
    return metric_of(study)(
        split.labels, np.full_like(split.labels, np.bincount(labels[labels != UNLABELLED]).argmax())
    )


def paper_f1(study: Study) -> float | None:
    header = study.header
    return BENCHMARKS[header.kind].paper_f1 if header.kind in BENCHMARKS and header.metric == "weighted" else None


def headline_config(study: Study) -> Config | None:
    return study.winner or study.state.headline


def reads_context(study: Study) -> bool:
    """By the features' own record, which ready features from `hcan.prepare` have too."""
    return bool(study.features.origin.get("encoder", {}).get("context"))


def baseline_title(study: Study) -> str:
    """Of a linear classifier of the features."""
    return "Encoder alone" if reads_context(study) else "No context"


def trained_models(study: Study) -> dict[str, list[Record]]:
    config = headline_config(study)
    models = {config.title: config, baseline_title(study): no_context_config(config)} if config else {}
    return {name: runs for name, it in models.items() if (runs := study.final_runs(it))}


def headline_runs(study: Study) -> list[Record]:
    return study.final_runs(headline_config(study))


def encoder_note(study: Study) -> str:
    encoder = study.header.encoder
    shared = (
        "one set of ready features" if not encoder else f"one {'fine-tuned' if encoder.epochs else 'frozen'} encoder"
    )
    note = f"All seeds share {shared}, so the luck of fine-tuning an encoder is not in any spread or interval."
    return note + " The encoder reads speakers and earlier turns, so every model has context." * reads_context(study)


@dataclass(frozen=True)
class Findings:
    """Of one ablation, on the seeds with which it last ran to its end."""

    study: Study
    key: str

    @classmethod
    def all_in(cls, study: Study) -> list["Findings"]:
        return [it for key in study.state.ablations if (it := cls(study, key)).is_whole]

    @cached_property
    def ablation(self) -> Ablation:
        return self.study.state.ablations[self.key]

    @cached_property
    def runs(self) -> dict[str, list[Record]]:
        seeds = self.ablation.seed_list(self.ablation.seeds_shown)
        return {variant.name: self.study.runs_on(variant.config, seeds) for variant in self.ablation.variants}

    @property
    def is_whole(self) -> bool:
        """It has run to its end, and none of its records has been deleted since."""
        return all(len(runs) == self.ablation.seeds_shown > 0 for runs in self.runs.values())

    @cached_property
    def scores(self) -> dict[str, Score]:
        """By variant, in the plan's order."""
        study, pairs = self.study, self.ablation.pairs
        predicted = {name: predictions(study, runs) for name, runs in self.runs.items()}
        effects = {
            it.name: paired_effect(
                metric_of(study), held_out(study), predicted[it.name], predicted[reference.name], len(pairs)
            )
            for it, reference in pairs
        }
        return {name: Score.of(runs, effects.get(name)) for name, runs in self.runs.items()}

    def is_slight(self, variant: Variant) -> bool:
        reference = self.ablation.reference_of(variant)
        return variant is not reference and is_slight(variant, reference)

    @property
    def references(self) -> str:
        names = [it.name for it in self.ablation.references]
        return f"the same host's first row ({', '.join(names)})" if names[1:] else names[0]

    @property
    def notes(self) -> list[str]:
        ablation, count = self.ablation, len(self.ablation.pairs)
        return [
            f"Test {self.study.header.metric} F1, mean ± SD of {ablation.seeds_shown} paired seeds. Δ is against "
            f"{self.references}; its {1 - FALSE_VERDICTS:.0%} interval covers seeds and the sampling of test "
            f"dialogues, and is corrected for {count} comparison{'s' * (count > 1)}.",
            *map(self._describe, ablation.references),
            *self._tuning_notes(),
            encoder_note(self.study),
            *(self._seed_warnings() or ["No seeds were added after a first look."]),
        ]

    def _describe(self, reference: Variant) -> str:
        config, winner = reference.config, self.study.winner
        size = f"with {config.model.backbone}" if config.model.is_own else f"of width {config.model.width}"
        standing = f", and {'is' if config == winner else 'is not'} the study's winner" if winner else ""
        return f"{reference.name} is config {config.key}, {size}{standing}."

    def _tuning_notes(self) -> list[str]:
        ablation = self.ablation
        if ablation.retune_trials:
            budget = f"{'up to ' * ablation.spaces_ran_out}{ablation.retune_trials} trials"
            tuning = f"Retuned: each variant had its own search of {budget}. Its luck is not in the interval."
            consequence = "its Δ is mostly the luck of that search"
        else:
            reference = "its host" if ablation.references[1:] else self.references
            tuning = f"Not retuned: every variant keeps the other settings of {reference}."
            consequence = "it tests little"
        slight = [(it.name, reference.name) for it, reference in ablation.pairs if self.is_slight(it)]
        return [
            tuning,
            *(f"{it} changes next to nothing in {reference}, so {consequence}." for it, reference in slight),
        ]

    def _seed_warnings(self) -> list[str]:
        """Every way in which these seeds could have been picked for what they show, under whatever plan."""

        def pairs(ablation: Ablation) -> set[tuple[str, str]]:
            return {(variant.config.key, reference.config.key) for variant, reference in ablation.pairs}

        ablation, warnings = self.ablation, []
        related = {key: it for key, it in self.study.state.ablations.items() if pairs(it) & pairs(ablation)}
        earlier = list(related.values())[: list(related).index(self.key) + 1]
        if (first_look := min(look for it in earlier for look in it.looks)) < ablation.seeds_shown:
            warnings.append(
                f"Seeds were added after a first look at {first_look}, which makes a false verdict likelier."
            )
        shown = set(ablation.seed_list(ablation.seeds_shown))
        if elsewhere := {seed for it in related.values() for seed in it.seed_list(it.seeds_shown)} - shown:
            warnings.append(
                f"Other tables of this study have some of these comparisons on {len(elsewhere)} other seeds."
            )
        failed = [it.result.unit for it in list(self.study.records) if it.result.status == "failed"]
        lost = {(unit.config, unit.seed) for unit in failed if unit.final and not self.study.finished(unit)}
        for variant in ablation.variants:
            if seeds := sorted(seed for config, seed in lost if config == variant.config):
                warnings.append(f"{variant.name} failed on seeds {seeds}, which are not in this table.")
        return warnings


@dataclass(frozen=True)
class Comparison:
    first: Study
    second: Study
    scores: tuple[Score, Score]  # the second has the effect


def compare_studies(studies: list[Study]) -> list[Comparison]:
    """Each pair of studies that scored the same test turns by the same metric, on at least two seeds."""

    def task(study: Study) -> tuple[object, ...]:
        return metric_of(study), held_out(study).labels.tobytes(), held_out(study).lengths.tobytes()

    scored = [(study, runs) for study in studies if len(runs := headline_runs(study)) > 1]
    pairs = [pair for pair in combinations(scored, 2) if task(pair[0][0]) == task(pair[1][0])]
    comparisons = []
    for (first, theirs), (second, ours) in pairs:
        if allows_interval(held_out(first)):
            theirs, ours = theirs[: len(ours)], ours[: len(theirs)]
            both = predictions(second, ours), predictions(first, theirs)
            effect = paired_effect(metric_of(first), held_out(first), *both, len(pairs))
            comparisons.append(Comparison(first, second, (Score.of(theirs), Score.of(ours, effect))))
    return comparisons
