"""Self-attention for a model that is given all its passages end to end, as one row.

Every other layer then works on real tokens alone. Only attention needs a grid, so it alone pays for padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from hcan.encoder.passages import Passage, token_count
from hcan.model.dropout import dropout as cheap_dropout
from hcan.packing import pack_lanes

IN_LANES = "in_lanes"
LENGTH_STEP = 8  # oneDNN compiles a kernel for each shape


@dataclass(frozen=True)
class Lanes:
    tokens: Tensor  # [lanes, length]: where in the row each cell's token is
    cells: Tensor  # [tokens]: the reverse, into the flattened grid
    bias: Tensor  # [lanes, 1, length, length]: 0 within a passage, up to the end of the query's turn, and otherwise -∞

    @classmethod
    def of(cls, passages: Sequence[Passage], device: torch.device) -> "Lanes":
        lengths = np.array([token_count(passage) for passage in passages])
        lanes, starts = map(np.array, pack_lanes(lengths.tolist()))
        length = int(lengths.max() + -lengths.max() % LENGTH_STEP)
        row = np.arange(lengths.sum())
        cells = row + np.repeat(lanes * length + starts - (lengths.cumsum() - lengths), lengths)
        turn_lengths = [len(turn) for passage in passages for turn in passage]

        grids = np.zeros((3, (lanes.max() + 1) * length), np.int64)  # padding is a passage of its own, number 0
        owners, turns = (np.repeat(np.arange(len(counts)) + 1, counts) for counts in (lengths, turn_lengths))
        grids[:, cells] = row, owners, turns
        tokens, owner, turn = torch.from_numpy(grids).to(device).view(3, -1, length)
        sees = (owner[:, :, None] == owner[:, None]) & (turn[:, :, None] >= turn[:, None])
        return cls(tokens, torch.from_numpy(cells).to(device), torch.where(sees, 0.0, -torch.inf)[:, None])


def _attend(
    module: nn.Module, *inputs: Any, lanes: Lanes, scaling: float, dropout: float = 0, **_: Any
) -> tuple[Tensor, None]:
    """From a query, key and value of [1, heads, tokens, size] to [1, tokens, heads, size]."""
    query, key, value = (
        it[0].transpose(0, 1).index_select(0, lanes.tokens.flatten()).unflatten(0, lanes.tokens.shape).transpose(1, 2)
        for it in inputs[:3]
    )
    if dropout and query.is_cpu:  # the fused kernel has no dropout there, and its stand-in is slow
        scores = torch.add(lanes.bias, query @ key.mT, alpha=scaling)
        mixed = cheap_dropout(scores.softmax(-1), dropout) @ value
    else:
        mixed = scaled_dot_product_attention(query, key, value, lanes.bias, dropout, scale=scaling)
    return mixed.transpose(1, 2).flatten(0, 1).index_select(0, lanes.cells)[None], None


AttentionInterface.register(IN_LANES, _attend)
