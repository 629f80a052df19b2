"""One search's part of a study: the study's own, or that of a retuned variant."""

from dataclasses import dataclass
from typing import Any

from tuning.record import Record, SearchPlan, SearchState
from tuning.study import Study, refuse_differences


@dataclass(frozen=True)
class SearchLog:
    study: Study
    key: str = ""  # empty for the study's own search
    variant: str = ""

    @property
    def state(self) -> SearchState:
        return self.study.state.retunes.get(self.key, SearchState()) if self.key else self.study.state

    def update(self, **changes: Any) -> None:
        if self.key:
            changes = {"retunes": self.study.state.retunes | {self.key: self.state.model_copy(update=changes)}}
        self.study.update(**changes)

    def stage(self, step: str) -> tuple[str, str, str]:
        """The key, kind and title of the stage for `step`, which is "search" or "confirm"."""
        if not self.key:
            return step, step, step
        return f"retune-{step}-{self.key}", f"retune-{step}", f"retune {self.variant}, {step}"

    def trial_name(self, number: int) -> str:
        return f"{self.variant}, trial {number}" if self.key else f"trial {number}"

    @property
    def trials(self) -> list[Record]:
        return self.study.trials_of(self.stage("search")[0], self.state)

    @property
    def has_results(self) -> bool:
        return any(record.result.status != "failed" for record in self.trials)

    @property
    def clock_seconds(self) -> float:
        """How much search time earlier commands used."""
        stages = self.stage("search")[0], self.stage("confirm")[0]
        ends = [record.clock_seconds or 0 for record in self.study.records if record.stage in stages]
        return max(ends + [selection.clock_seconds for selection in self.state.selections], default=0)

    def adopt_plan(self, plan: SearchPlan) -> None:
        if self.state.plan and self.has_results:
            refuse_differences(self.study.folder, self.state.plan.describe(), plan.describe())
        else:
            # Whatever made every trial fail may since have been put right, so they use up no budget.
            self.update(plan=plan, written_off=self.state.written_off + [record.id for record in self.trials])
