"""What a study stores. docs/studies.md describes the files."""

from typing import Any, Literal

from hcan.config import Config, EncoderConfig
from hcan.unit import MATHEMATICS, Result, Value
from tuning.seeds import seeds_for
from tuning.space import Space

STUDY_FORMAT = 1
OUT_OF_TIME = "out of time"
# One recipe whatever the winner: settings tuned for HCAN could leave a linear model undertrained.
NO_CONTEXT = {"model.ece": False, "model.eae": False, "model.width": 64, "train.lr": 1e-3}


def no_context_config(config: Config) -> Config:
    return Config(encoder=config.encoder).updated(NO_CONTEXT | {"train.metric": config.train.metric}, "baseline")


class Header(Value):
    """What every result in a study has in common."""

    format: int = STUDY_FORMAT
    id: str
    dataset: str
    kind: str | None  # the known data set that it is
    source_hash: str  # of the text, or of ready features
    data_hash: str  # of the features
    encoder: EncoderConfig | None
    encoder_files: str | None  # a hash, where the encoder is a folder
    metric: str
    mathematics: int = MATHEMATICS


class SearchPlan(Value):
    space: Space
    seed: int
    sampler: str
    cold: bool

    def describe(self) -> dict[str, Any]:
        return self.space.searched() | {"--seed": self.seed, "--sampler": self.sampler, "--cold": self.cold}


class Budget(Value):
    """For the whole study, over all commands. None is no limit."""

    trials: int | None = None
    seconds: float | None = None

    def within(self, other: "Budget") -> bool:
        pairs = (self.trials, other.trials), (self.seconds, other.seconds)
        return all(theirs is None or (mine is not None and mine <= theirs) for mine, theirs in pairs)


class Record(Value):
    """A unit that has ended, and why it ran."""

    id: str
    stage: str  # the key of its `Stage`
    name: str
    trial: int | None = None  # the trial that it is, or that it confirms
    clock_seconds: float | None = None  # the study's search time when it ended
    has_weights: bool = True  # if it is final; an ablation keeps them only for its reference
    libraries: dict[str, str] = {}
    result: Result


def scores_of(runs: list[Record]) -> dict[str, list[float]]:
    return {
        "dev_f1": [run.result.dev_f1 for run in runs],
        "test_f1": [run.result.test_f1 for run in runs if run.result.test_f1 is not None],
    }


def retrain_stage(config: Config) -> str:
    return f"retrain-{config.key}"


class Stage(Value):
    kind: str  # search, confirm, retrain, no-context, ablation, retune-search or retune-confirm
    title: str | None = None
    config: Config | None = None  # of all its runs, where they share one
    status: Literal["running", "finished", "interrupted", "failed"]
    started: float
    ended: float | None = None


class Candidate(Value):
    trial: int
    dev_f1: list[float]  # on the confirming seeds


class Selection(Value):
    """A search and confirm that ran to their end."""

    budget: Budget
    trials: int
    clock_seconds: float
    candidates: list[Candidate]  # the winner first
    config: Config


class SearchState(Value):
    plan: SearchPlan | None = None
    budget: Budget | None = None  # the latest asked for
    selections: list[Selection] = []
    written_off: list[str] = []  # ids of trials from searches in which every one failed


class Variant(Value):
    name: str
    changes: dict[str, Any]
    config: Config  # the base with those changes, or the winner of the variant's own search
    sweep: tuple[str, str] | None = None  # the name and key of the sweep that it is a point of
    host: str | None = None  # where the plan has hosts; the first variant of each is the reference of the others


class Ablation(Value):
    plan: str
    variants: list[Variant]  # the reference first
    root_seed: int
    seeds: int  # the latest asked for
    retune_trials: int | None = None
    spaces_ran_out: bool = False  # of configs, before some variant had all its trials
    looks: list[int] = []  # how many seeds it had each time that it ran to its end

    @property
    def seeds_shown(self) -> int:
        return max(self.looks, default=0)

    def reference_of(self, variant: Variant) -> Variant:
        return next(it for it in self.variants if it.host == variant.host)

    @property
    def references(self) -> list[Variant]:
        return [it for it in self.variants if it is self.reference_of(it)]

    @property
    def pairs(self) -> list[tuple[Variant, Variant]]:
        """Each comparison, as (variant, reference)."""
        return [(it, self.reference_of(it)) for it in self.variants if it is not self.reference_of(it)]

    def seed_list(self, count: int) -> list[int]:
        return seeds_for("final", self.root_seed, count)


class State(SearchState):
    """All of a study that changes, apart from its records: its own search, and the rest."""

    headline: Config | None = None  # what stands for HCAN in a study without a winner
    stages: dict[str, Stage] = {}
    ablations: dict[str, Ablation] = {}  # by the key of their stage
    retunes: dict[str, SearchState] = {}
