"""What an encoder reads at once: a single utterance, or consecutive turns of a dialogue."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hcan.data.features import label_indices
from hcan.data.turns import Turns
from hcan.metrics import UNLABELLED, Integers

Tokens = tuple[int, ...]  # of one turn
Passage = tuple[Tokens, ...]


def token_count(passage: Passage) -> int:
    return sum(map(len, passage))


def cut_passages(tokens: Sequence[Tokens], dialogues: Iterable[range], limit: int) -> Iterator[Passage]:
    """Each takes turns while they fit in `limit` tokens, and at least one. No cut depends on a later turn."""
    for rows in dialogues:
        passage: Passage = ()
        for row in rows:
            if passage and token_count(passage) + len(tokens[row]) > limit:
                yield passage
                passage = ()
            passage += (tokens[row],)
        yield passage


@dataclass(frozen=True)
class Examples:
    passages: list[Passage]
    labels: list[Integers]  # for each passage, those of its turns

    @classmethod
    def of(cls, passages: list[Passage], turns: Turns, split: str) -> "Examples":
        """The passages of this split that have a label."""
        starts = np.cumsum([0, *map(len, passages[:-1])])
        labels = np.split(label_indices(turns), starts[1:])
        kept = [i for i, row in enumerate(starts) if turns.split[row] == split and (labels[i] != UNLABELLED).any()]
        return cls([passages[i] for i in kept], [labels[i] for i in kept])

    def per_batch(self, labelled_turns: int) -> int:
        """How many passages have about this many."""
        per_passage = (np.concatenate(self.labels) != UNLABELLED).sum() / len(self.labels)
        return max(round(labelled_turns / per_passage), 1)
