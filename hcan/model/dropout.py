"""Dropout with a cheap mask."""

import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Module):
    """`nn.Dropout` with the rate rounded to a multiple of 2⁻¹⁶, so that one 64-bit draw decides four elements."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped_levels = round(rate * LEVELS)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.dropped_levels:
            return x
        words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape).to(x.dtype)
        kept = draws.ge_(self.dropped_levels - LEVELS // 2)
        return x * kept.mul_(LEVELS / (LEVELS - self.dropped_levels))
