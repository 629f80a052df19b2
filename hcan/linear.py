"""Linear layers on the CPU library that suits the processor. The mathematics and the precision are the same."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hcan.environment import processor

ROW_STEP = 32  # oneDNN compiles and keeps a kernel for each shape, so only multiples of this many rows reach it
LEAST_MULTIPLICATIONS = 2e7  # a smaller product does not repay the copies


@cache
def prefers_onednn() -> bool:
    """PyTorch's default, MKL, leaves AVX-512 unused on AMD processors, and there takes twice as long."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and "AMD" in processor() and bool(torch.backends.mkldnn.is_available())


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x.shape[:-1].numel()
    is_large = rows >= ROW_STEP and rows * weight.numel() >= LEAST_MULTIPLICATIONS
    is_float32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (is_large and x.is_cpu and is_float32 and prefers_onednn()):
        return functional.linear(x, weight, bias)
    output: Tensor = _OneDnnLinear.apply(x.reshape(rows, -1), weight, bias)  # type: ignore[no-untyped-call]
    return output.view(*x.shape[:-1], -1)


def _pad(x: Tensor) -> Tensor:
    missing = -len(x) % ROW_STEP
    return torch.cat([x, x.new_zeros(missing, x.shape[1])]) if missing else x.contiguous()


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The operator that `torch.compile` emits. Unlike `to_mkldnn`, it takes ordinary tensors, so it copies less."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return output


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(padded := _pad(x), weight)
        return _product(padded, weight, bias)[: len(x)]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), padded = ctx.saved_tensors, _pad(gradient)
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(padded, weight.T)[: len(gradient)] if for_x else None,
            _product(padded.T, x.T) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def adopt_linear(model: nn.Module) -> None:
    """Send the model's stock linear layers through `linear`. Their weights and names stay."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
