"""The Emotional Cognitive loss, eq. 10-15."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from hcan.batch import Batch
from hcan.config import LossConfig
from hcan.metrics import UNLABELLED
from hcan.model.network import HCAN, Logits


class Loss(NamedTuple):
    """Means over the labelled turns. A term that the model does not have is zero."""

    total: Tensor  # eq. 15
    cross: Tensor  # eq. 10
    kl: Tensor  # eq. 12
    adversarial: Tensor  # eq. 14


def cognitive_loss(model: HCAN, batch: Batch, config: LossConfig) -> Loss:
    alpha, beta = config.weights
    at_input = beta > 0 and config.noise_site == "input"
    features = batch.features.detach().requires_grad_(at_input)
    logits: Logits = model(features, batch.layout)
    cross = cross_entropy(logits.final, batch.labels, ignore_index=UNLABELLED)  # eq. 10

    kl = adversarial = cross.new_zeros(())
    if logits.predicted is not None:
        log_tmp, log_src = logits.predicted.log_softmax(1), logits.recognised.log_softmax(1)
        per_turn = (log_tmp.exp() * (log_tmp - log_src)).sum(1)
        kl = (per_turn * (batch.labels != UNLABELLED)).sum() / batch.labelled  # eq. 12

    if beta > 0:
        (gradient,) = torch.autograd.grad(cross, features if at_input else logits.recognised, retain_graph=True)
        if at_input:
            noisy = model(batch.features + _noise(gradient, config.epsilon), batch.layout).final
        else:
            # Eq. 8 is linear: the gradient at λ(v̂) is this one times W_D, and noise moves the logits by W_D·noise.
            noise = _noise(gradient @ model.w_d.weight.detach(), config.epsilon)
            noisy = model.w_o(logits.recognised + model.w_d(noise))
        adversarial = cross + cross_entropy(noisy, batch.labels, ignore_index=UNLABELLED)  # eq. 14

    return Loss(cross + alpha * kl + beta * adversarial, cross, kl, adversarial)  # eq. 15


def _noise(gradient: Tensor, epsilon: float) -> Tensor:
    """Eq. 13: for each turn, length ε along the gradient. No gradient, no noise."""
    # A confident turn's gradient is so small that its square underflows, so scale it up first.
    direction = gradient / gradient.abs().amax(1, keepdim=True).clamp_min(torch.finfo(gradient.dtype).tiny)
    return epsilon * normalize(direction, dim=1)
