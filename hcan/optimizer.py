"""Fused Adam with decoupled weight decay."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    """PyTorch's own update. `torch.optim.AdamW` would also import the compiler, at a second for each worker."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        self.weights, self.lr, self.weight_decay = [it for it in weights if it.requires_grad], lr, weight_decay
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [torch.zeros((), device=weight.device) for weight in self.weights]

    def minimise(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            adamw(
                self.weights,
                [gradient.contiguous() for gradient in gradients],  # the fused kernel ignores strides
                self.means,
                self.squares,
                [],
                self.steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.lr,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )
