"""A model's labels for some conversations: beside the user's own columns, and against their own labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcan.data.columns import find_column
from hcan.data.conversations import Conversations
from hcan.data.turns import SPLITS
from hcan.metrics import UNLABELLED, Metric, class_f1


def _unique(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    chosen = list(taken)
    for name in names:
        chosen.append(next(it for n in range(1, len(chosen) + 2) if (it := name + f"_{n}" * (n > 1)) not in chosen))
    return chosen[len(taken) :]


@dataclass(frozen=True)
class Predictions:
    conversations: Conversations
    labels: Sequence[str]
    metric: str
    probabilities: NDArray[np.float32]  # [turns, classes], in the order of the turns
    further: Sequence[str] = ()  # columns of vectors that the backbone read

    @cached_property
    def _own_columns(self) -> dict[str, list[Any]]:
        """Over all the files, without the features. Where the files' names gave the split, a column says it."""
        tables, columns, start = self.conversations.tables, dict[str, list[Any]](), 0
        for table, skipped in zip(tables, self.conversations.feature_columns, strict=True):
            skipped += tuple(find_column(table.names, name, name, table.source)[0] for name in self.further)
            own = dict(zip(_unique(table.names), table.columns, strict=True))
            own = {name: cells for index, (name, cells) in enumerate(own.items()) if index not in skipped}
            for name, cells in (({"split": [table.split] * len(table)} if table.split else {}) | own).items():
                column = columns.setdefault(name, [None] * sum(map(len, tables)))
                column[start : start + len(table)] = cells.to_pylist() if hasattr(cells, "to_pylist") else cells
            start += len(table)
        return columns

    def columns(self) -> dict[str, list[Any]]:
        """In the order of the user's rows."""
        rows, turns = np.sort(self.conversations.order), np.argsort(self.conversations.order)
        own = {name: [cells[row] for row in rows] for name, cells in self._own_columns.items()}
        probabilities = self.probabilities[turns]
        names = _unique(["predicted_label", *(f"p_{label}" for label in self.labels)], list(own))
        ours = [
            [self.labels[index] for index in probabilities.argmax(1)],
            *probabilities.T.astype(float).round(6).tolist(),
        ]
        return own | dict(zip(names, ours, strict=True))

    def scores(self) -> dict[str, dict[str, Any]]:
        """By split, or under "all". A label that the model lacks counts as a class that it always misses."""
        turns = self.conversations.content.turns
        known = {label.casefold() for label in self.labels}
        labels = [*self.labels, *(label for label in turns.labels if label.casefold() not in known)]
        index = {label.casefold(): number for number, label in enumerate(labels)}
        gold = np.array([UNLABELLED if label is None else index[label.casefold()] for label in turns.label])
        metric, scores = Metric(self.metric, labels), {}
        for split in (split for split in SPLITS if split in turns.split and any(turns.label[turns.rows_of(split)])):
            rows = turns.rows_of(split)
            (tallies,) = metric.tally(gold[rows], self.probabilities[rows].argmax(1), [len(gold[rows])])
            classes = {
                label: {
                    "precision": 100 * hits / max(claims, 1),
                    "recall": 100 * hits / max(support, 1),
                    "f1": f1,
                    "turns": support,
                }
                for label, (hits, support, claims), f1 in zip(
                    labels, tallies.T.tolist(), class_f1(tallies).tolist(), strict=True
                )
            }
            scores[split if self.conversations.has_split else "all"] = {
                "f1": float(metric.of_tallies(tallies)),
                "classes": classes,
                "unknown_labels": [label for label in labels[len(self.labels) :] if classes[label]["turns"]],
            }
        return scores
