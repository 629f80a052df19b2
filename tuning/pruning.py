"""Stopping weak trials by asynchronous successive halving (Li et al., 2020)."""

from bisect import bisect_right, insort
from collections.abc import Sequence

REDUCTION = 3


class Halving:
    """At each rung, a trial goes on only if its best score so far is in the top third of those that got there."""

    def __init__(self, max_epochs: int, first_rung_share: float = 1 / 6) -> None:
        rung = max(round(max_epochs * first_rung_share), 2)
        self.scores: dict[int, list[float]] = {}  # by rung, ascending
        while rung < max_epochs:
            self.scores[rung] = []
            rung *= REDUCTION
        self._seen: set[tuple[int, int]] = set()

    def observe(self, trial: int, curve: Sequence[float]) -> None:
        """Note each rung that `curve` has reached. A trial counts once, even if its worker restarts."""
        for rung, scores in self.scores.items():
            if rung <= len(curve) and (trial, rung) not in self._seen:
                self._seen.add((trial, rung))
                insort(scores, max(curve[:rung]))

    def is_weak(self, trial: int, curve: Sequence[float]) -> bool:
        self.observe(trial, curve)
        scores = self.scores.get(len(curve))
        return scores is not None and (len(scores) - bisect_right(scores, max(curve))) * REDUCTION >= len(scores)
