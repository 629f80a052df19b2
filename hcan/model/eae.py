"""Emotional Attribution Encoding, eq. 3-7: what the earlier turns of a dialogue say about each turn."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hcan.batch import Layout
from hcan.config import ModelConfig


class EAE(nn.Module):
    def __init__(self, size: int, config: ModelConfig) -> None:
        """`size` is that of g, 2d in the paper."""
        super().__init__()
        self.config, self.heads = config, config.ia_heads
        inner = math.ceil(2 * size / self.heads) * self.heads  # 4d, rounded up where another backbone's g needs it
        self.w_qa, self.w_qe, self.w_k, self.w_v = (nn.Linear(size, inner, bias=False) for _ in range(4))
        self.lam = nn.Linear(inner, size, bias=False)
        if config.gaussian != "none":
            self.mu = nn.Parameter(torch.tensor(1.0))
            self.log_sigma = nn.Parameter(torch.tensor(math.log(3 if config.gaussian == "scores" else 1)))

    def forward(self, g: Tensor, layout: Layout, w_d: Tensor) -> Tensor:
        """W_D λ(v̂), the logits of eq. 11, as [rows, classes]."""
        # W_V, λ and W_D are linear with nothing between them, so the values of eq. 5 go straight to class logits.
        w_d_lam = (w_d @ self.lam.weight).unflatten(1, (self.heads, -1)).transpose(0, 1)  # [heads, classes, head size]
        w_values = w_d_lam @ self.w_v.weight.unflatten(0, (self.heads, -1))  # [heads, classes, 2d]
        values = self._by_head(layout.to_grid(g @ w_values.flatten(0, 1).T))  # eq. 5: [lanes, heads, j, classes]

        history = _history(g, layout)
        attention, has_history = self._attention(g, layout, *history)
        v = (attention @ values).sum(1) * has_history  # eq. 6, summed over heads: [lanes, i, classes]
        if self.config.gaussian == "history":
            v = self._density(*history) @ v  # eq. 7
        return layout.from_grid(v.transpose(0, 1))

    def effective_weights(self, g: Tensor, layout: Layout) -> Tensor:
        """[lanes, heads, i, j]: the weight of turn j's value in v̂ of turn i, through eq. 6 and 7 together."""
        history = _history(g, layout)
        attention, has_history = self._attention(g, layout, *history)
        weights = attention * has_history[:, None]
        return self._density(*history)[:, None] @ weights if self.config.gaussian == "history" else weights

    def _density(self, distance: Tensor, earlier: Tensor) -> Tensor:
        """The Gaussian of eq. 7: [lanes, i, j]."""
        return (self._gaussian_exponent(distance) - self.log_sigma).exp() / math.sqrt(2 * math.pi) * earlier

    def _attention(self, g: Tensor, layout: Layout, distance: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """The softmax of eq. 6 [lanes, heads, i, j], and which of its rows have any history [lanes, i, 1]."""

        def project(w: nn.Linear, wanted: NDArray[np.bool_]) -> Tensor:
            rows = layout.select(wanted)
            return self._by_head(layout.to_grid(w(g.index_select(0, rows.index)), rows.cells))

        # Only queries and keys that reach the output are computed. A softmax over one turn needs no query, and eq. 7
        # hands each row on to later turns, so it never reads the last.
        unread = int(self.config.gaussian == "history")
        asks = (layout.turn > 1) & (layout.turns_left >= unread)
        q_a = project(self.w_qa, asks & (layout.own_turns_before > 0))  # eq. 3
        q_e = project(self.w_qe, asks & (layout.own_turns_before < layout.turn))
        k = project(self.w_k, layout.turns_left > unread)  # eq. 4

        same, visible = layout.same_speaker, earlier
        if not self.config.intra:
            visible = visible & ~same
        if not self.config.inter:
            visible = visible & same
        bias = self._gaussian_exponent(distance) if self.config.gaussian == "scores" else g.new_zeros(())
        bias = torch.where(visible, bias, torch.finfo(g.dtype).min / 2)
        scores = torch.lerp(q_e @ k.mT, q_a @ k.mT, same[:, None].to(g.dtype))  # [lanes, heads, i, j]
        return bias[:, None].add(scores, alpha=k.shape[-1] ** -0.5).softmax(-1), visible.any(2, keepdim=True)

    def _gaussian_exponent(self, distance: Tensor) -> Tensor:
        return -0.5 * ((distance - self.mu) / self.log_sigma.exp()).square()

    def _by_head(self, grid: Tensor) -> Tensor:
        """[length, lanes, size] to [lanes, heads, length, size / heads], without a copy."""
        return grid.view(*grid.shape[:2], self.heads, -1).permute(1, 2, 0, 3)


def _history(g: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
    """How far j is behind i [i, j], and whether it is an earlier turn of the same dialogue [lanes, i, j]."""
    position = torch.arange(layout.grid[0], device=g.device, dtype=g.dtype)
    distance = position[:, None] - position
    return distance, layout.same_dialogue & (distance > 0)
