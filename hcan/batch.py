"""Flat batches: one row for each real utterance, and no padding.

Rows are in step order: the first turn of every dialogue, longest dialogue first, then every second turn, and so on.
That is the order a recurrence reads. Only attention needs dialogue shape, and gets it from a grid of `length` by
`lanes` cells in which short dialogues share a lane.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hcan.data.splits import Split
from hcan.metrics import UNLABELLED
from hcan.packing import pack_lanes

SCORING_TURNS = 1024  # of a batch that is only scored


@dataclass(frozen=True)
class Rows:
    """Some rows of a batch, and their cells in the grid."""

    index: Tensor
    cells: Tensor


@dataclass(frozen=True)
class Layout:
    """Who speaks when. The arrays stay on the host, so that nothing waits for the device to learn a shape."""

    dialogue: NDArray[np.int64]  # [rows]
    turn: NDArray[np.int64]  # [rows]
    speaker: NDArray[np.int64]  # [rows]
    lengths: NDArray[np.int64]  # [dialogues], descending
    device: torch.device

    def tensor(self, values: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    @cached_property
    def step_sizes(self) -> list[int]:
        """How many dialogues have a first turn, a second turn, and so on."""
        sizes: list[int] = np.bincount(self.turn).tolist()
        return sizes

    @cached_property
    def turns_left(self) -> NDArray[np.int64]:
        return self.lengths[self.dialogue] - 1 - self.turn

    @cached_property
    def _step_starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *self.step_sizes])

    @cached_property
    def mirrored(self) -> Tensor:
        """[rows]: the permutation that reverses every dialogue. It is its own inverse."""
        return self.tensor(self._step_starts[self.turns_left] + self.dialogue)

    @cached_property
    def previous(self) -> Tensor:
        """For each row past the first turns, the row of the turn before."""
        return self.tensor((self._step_starts[self.turn - 1] + self.dialogue)[self.step_sizes[0] :])

    @cached_property
    def _places(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        lanes, starts = map(np.array, pack_lanes(self.lengths.tolist()))
        return lanes[self.dialogue], starts[self.dialogue] + self.turn

    @cached_property
    def grid(self) -> tuple[int, int]:
        """(length, lanes)"""
        return int(self.lengths[0]), int(self._places[0].max()) + 1

    @cached_property
    def _cells(self) -> NDArray[np.int64]:
        lane, position = self._places
        return position * self.grid[1] + lane

    @cached_property
    def cells(self) -> Tensor:
        return self.tensor(self._cells)

    def select(self, wanted: NDArray[np.bool_]) -> Rows:
        return Rows(self.tensor(np.flatnonzero(wanted)), self.tensor(self._cells[wanted]))

    def to_grid(self, values: Tensor, cells: Tensor | None = None) -> Tensor:
        """[rows, size] to [length, lanes, size]. Other cells are zero."""
        grid = values.new_zeros(self.grid[0] * self.grid[1], values.shape[1])
        return grid.index_add_(0, self.cells if cells is None else cells, values).view(*self.grid, -1)

    def from_grid(self, grid: Tensor) -> Tensor:
        """[length, lanes, size] to [rows, size]."""
        return grid.flatten(0, 1).index_select(0, self.cells)

    def _pairs_equal(self, values: NDArray[np.int64]) -> NDArray[np.bool_]:
        """[lanes, i, j]. Empty cells equal each other and nothing else."""
        grid = np.full(self.grid[::-1], -1)
        grid[self._places] = values
        return np.equal(grid[:, :, None], grid[:, None])

    @cached_property
    def same_dialogue(self) -> Tensor:
        """[lanes, i, j]"""
        return self.tensor(self._pairs_equal(self.dialogue))

    @cached_property
    def same_speaker(self) -> Tensor:
        """[lanes, i, j]"""
        return self.tensor(self._pairs_equal(self.speaker))

    @cached_property
    def voice(self) -> NDArray[np.int64]:
        """[rows]: a number from 0 for each speaker of each dialogue, dialogue by dialogue."""
        return np.unique(self.dialogue * (self.speaker.max() + 1) + self.speaker, return_inverse=True)[1]

    @cached_property
    def own_turns_before(self) -> NDArray[np.int64]:
        """[rows]: how often this speaker has already spoken in this dialogue."""
        return _count_before(self.voice)

    @cached_property
    def speaker_number(self) -> NDArray[np.int64]:
        """[rows]: 0 for whoever speaks first in the dialogue, 1 for the next new speaker, and so on."""
        debuts = np.flatnonzero(self.own_turns_before == 0)
        numbers = np.empty_like(debuts)
        numbers[self.voice[debuts]] = _count_before(self.dialogue[debuts])
        return numbers[self.voice]

    @cached_property
    def _padded_places(self) -> Tensor:
        return self.tensor(self.dialogue * self.lengths[0] + self.turn)

    def to_padded(self, values: Tensor) -> Tensor:
        """[rows, ...] to [dialogues, turns, ...], with zeros after each dialogue's end."""
        shape = len(self.lengths), int(self.lengths[0])
        padded = values.new_zeros(shape[0] * shape[1], *values.shape[1:])
        return padded.index_copy_(0, self._padded_places, values).view(*shape, *values.shape[1:])

    def from_padded(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._padded_places)


def _count_before(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each value, how many equal ones precede it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(values[order], values[order])
    return counts


def lay_out(
    starts: NDArray[np.int64], lengths: NDArray[np.int64], speakers: NDArray[np.int64], device: torch.device
) -> tuple[Layout, NDArray[np.int64]]:
    """For the dialogues at `starts` in `speakers`: their layout, and where each of its rows comes from."""
    order = np.argsort(-lengths, kind="stable")
    turn, dialogue = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
    rows = starts[order][dialogue] + turn
    return Layout(dialogue, turn, speakers[rows], lengths[order], device), rows


@dataclass(frozen=True)
class Batch:
    features: Tensor  # [rows, feature size]
    labels: Tensor  # [rows]
    labelled: int  # how many rows have a label
    layout: Layout
    source_rows: NDArray[np.int64]  # [rows]: where each row is in its split
    columns: Mapping[str, Tensor]  # further features, each [rows, size]


class Dialogues:
    """A split whose features stay on the device."""

    def __init__(self, split: Split, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.split = split
        self.features = torch.tensor(split.features, device=device).to(dtype)
        self.columns = {name: torch.tensor(it, device=device).to(dtype) for name, it in split.columns.items()}
        self.starts = np.cumsum(split.lengths) - split.lengths

    def batch(self, chosen: NDArray[np.int64]) -> Batch:
        layout, rows = lay_out(
            self.starts[chosen], self.split.lengths[chosen], self.split.speakers, self.features.device
        )
        labels, index = self.split.labels[rows], layout.tensor(rows)
        features = self.features.index_select(0, index)
        columns = {name: values.index_select(0, index) for name, values in self.columns.items()}
        return Batch(features, layout.tensor(labels), int((labels != UNLABELLED).sum()), layout, rows, columns)

    def shuffled(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        order = rng.permutation(len(self.starts))
        return (self.batch(order[start : start + batch_size]) for start in range(0, len(order), batch_size))

    def by_length(self) -> Iterator[Batch]:
        """Batches that are only scored."""
        order = np.argsort(self.split.lengths, kind="stable")
        group = np.cumsum(self.split.lengths[order]) // SCORING_TURNS
        return map(self.batch, np.split(order, np.flatnonzero(np.diff(group)) + 1))

    @cached_property
    def scoring_batches(self) -> list[Batch]:
        return list(self.by_length())

    def prefixes(self) -> "Dialogues":
        """For each turn, its dialogue up to there. They share this one's rows, and serve only `by_length`."""
        prefixes = copy(self)
        prefixes.starts = np.repeat(self.starts, self.split.lengths)
        prefixes.split = replace(self.split, lengths=np.arange(len(prefixes.starts)) - prefixes.starts + 1)
        return prefixes
