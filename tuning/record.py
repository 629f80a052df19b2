"""What a study stores. docs/studies.md describes the files."""

from typing import Any, Literal

from hcan.config import Config, EncoderConfig
from hcan.unit import MATHEMATICS, Result, Value
from tuning.space import Space

STUDY_FORMAT = 1
OUT_OF_TIME = "out of time"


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
        # The header has the encoder, by content, so that its folder may move.
        keys = {key: value for key, value in self.space.describe().items() if not key.startswith("encoder.")}
        return keys | {"--seed": self.seed, "--sampler": self.sampler, "--cold": self.cold}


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
    libraries: dict[str, str] = {}
    result: Result


def retrain_stage(config: Config) -> str:
    return f"retrain-{config.key}"


class Stage(Value):
    kind: str  # search, confirm, retrain or no-context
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


class State(Value):
    """All of a study that changes, apart from its records."""

    plan: SearchPlan | None = None
    budget: Budget | None = None  # the latest asked for
    stages: dict[str, Stage] = {}
    selections: list[Selection] = []
    written_off: list[str] = []  # ids of trials from searches in which every one failed
