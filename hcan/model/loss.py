"""The Emotional Cognitive loss, eq. 10-15."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from hcan.batch import Batch
from hcan.config import LossConfig
from hcan.errors import UserError
from hcan.metrics import UNLABELLED
from hcan.model.readout import Logits, Readout


class Loss(NamedTuple):
    """Means over the labelled turns. A term that the model does not have is zero."""

    total: Tensor  # eq. 15
    cross: Tensor  # eq. 10
    kl: Tensor  # eq. 12
    adversarial: Tensor  # eq. 14


def cognitive_loss(
    head: Readout,
    logits: Logits,
    labels: Tensor,
    *,
    alpha: float = 0.2,
    beta: float = 0.05,
    epsilon: float = 1.0,
    noise_at: tuple[Tensor, Callable[[Tensor], Logits]] | None = None,
) -> Loss:
    """`logits` are those of `head`. Padding, and turns with a negative label, are in no term.

    The noise goes to λ(v̂), unless `noise_at` gives a tensor [..., size] that the logits were computed from, and the
    function that computes them from it. Where no gradient is recorded, there is no adversarial term.
    """
    if labels.shape != logits.final.shape[:-1]:
        raise ValueError(
            f"labels is {list(labels.shape)}, and needs one for each turn: {list(logits.final.shape[:-1])}."
        )
    counted = labels >= 0 if logits.mask is None else (labels >= 0) & logits.mask
    targets, count = labels.where(counted, UNLABELLED).flatten(), counted.sum().clamp_min(1)

    def cross_entropy_of(final: Tensor) -> Tensor:
        return cross_entropy(final.flatten(0, -2), targets, ignore_index=UNLABELLED, reduction="sum") / count

    cross = cross_entropy_of(logits.final)  # eq. 10
    kl = adversarial = cross.new_zeros(())
    if logits.predicted is not None:
        log_tmp, log_src = logits.predicted.log_softmax(-1), logits.recognised.log_softmax(-1)
        kl = ((log_tmp.exp() * (log_tmp - log_src)).sum(-1) * counted).sum() / count  # eq. 12

    if beta > 0 and cross.requires_grad:
        site = noise_at[0] if noise_at else logits.recognised
        (gradient,) = torch.autograd.grad(cross, site, retain_graph=True, allow_unused=True)
        if gradient is None:
            raise UserError("No gradient reaches the input, so it cannot take noise. Use loss.noise_site: attribution.")
        if noise_at:
            inputs, logits_from = noise_at
            noisy = logits_from(inputs + _noise(gradient, epsilon)).final
        else:
            # Eq. 8 is linear: the gradient at λ(v̂) is this one times W_D, and noise moves the logits by W_D·noise.
            noise = _noise(gradient @ head.w_d.weight.detach(), epsilon)
            noisy = head.w_o(logits.recognised + head.w_d(noise))
        adversarial = cross + cross_entropy_of(noisy)  # eq. 14

    return Loss(cross + alpha * kl + beta * adversarial, cross, kl, adversarial)  # eq. 15


def batch_loss(model: Readout, batch: Batch, config: LossConfig) -> Loss:
    """The loss of a whole model, as a config sets it."""

    def logits_from(features: Tensor) -> Logits:
        logits: Logits = model(replace(batch, features=features))
        return logits

    alpha, beta = config.weights
    at_input = beta > 0 and config.noise_site == "input"
    features = batch.features.detach().requires_grad_(at_input)
    weights = {"alpha": alpha, "beta": beta, "epsilon": config.epsilon}
    noise_at = (features, logits_from) if at_input else None
    return cognitive_loss(model, logits_from(features), batch.labels, noise_at=noise_at, **weights)


def _noise(gradient: Tensor, epsilon: float) -> Tensor:
    """Eq. 13: for each turn, length ε along the gradient. No gradient, no noise."""
    # A confident turn's gradient is so small that its square underflows, so scale it up first.
    tiny = torch.finfo(gradient.dtype).tiny
    return epsilon * normalize(gradient / gradient.abs().amax(-1, keepdim=True).clamp_min(tiny), dim=-1, eps=tiny)
