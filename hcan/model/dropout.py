"""Dropout with a cheap mask."""

import torch
from torch import Tensor, nn

LEVELS = 2**16


def dropout(x: Tensor, rate: float) -> Tensor:
    """The rate is rounded to a multiple of 2⁻¹⁶, so that one 64-bit draw decides four elements."""
    dropped_levels = round(rate * LEVELS)
    if not dropped_levels:
        return x
    words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64, device=x.device).random_(-(2**63), None)
    exact = torch.promote_types(x.dtype, torch.float32)  # 16-bit floats cannot tell the levels apart
    draws = words.view(torch.int16)[: x.numel()].view(x.shape).to(exact)
    kept = draws.ge_(dropped_levels - LEVELS // 2)
    return x * kept.mul_(LEVELS / (LEVELS - dropped_levels))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


class _CheapOnCpu(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training and input.is_cpu else super().forward(input)


def adopt_dropout(model: nn.Module) -> None:
    """For a large model. A GPU keeps its fused kernel, whose mask takes a quarter of the memory."""
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = _CheapOnCpu
