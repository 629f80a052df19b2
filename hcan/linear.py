"""Linear layers on the CPU library that suits the processor. The mathematics and the precision are the same."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from hcan.environment import processor

ROW_STEP = 32  # oneDNN compiles and keeps a kernel for each shape, so only multiples of this many rows reach it
LEAST_WEIGHTS = 2**16  # a smaller product does not repay the copies


@cache
def prefers_onednn() -> bool:
    """PyTorch's default, MKL, leaves AVX-512 unused on AMD processors, and there takes twice as long."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and "AMD" in processor() and bool(torch.backends.mkldnn.is_available())


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x.shape[:-1].numel()
    is_large = rows >= ROW_STEP and weight.numel() >= LEAST_WEIGHTS
    if not (is_large and x.is_cpu and x.dtype == torch.float32 and prefers_onednn()):
        return functional.linear(x, weight, bias)
    padded = functional.pad(x.reshape(rows, -1), (0, 0, 0, -rows % ROW_STEP))
    return functional.linear(padded.to_mkldnn(), weight, bias).to_dense()[:rows].view(*x.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def adopt_linear(model: nn.Module) -> None:
    """Send the model's stock linear layers through `linear`. Their weights and names stay."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
