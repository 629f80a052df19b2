"""Eq. 1: one bidirectional LSTM layer over a flat batch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from hcan.batch import Layout
from hcan.linear import linear


def run_lstm(lstm: nn.LSTM, x: Tensor, layout: Layout, causal: bool = False) -> Tensor:
    """[rows, size] to [rows, 2d]. On a GPU this is cuDNN; on a CPU, stock `nn.LSTM` is slow on packed input.

    With `causal` the second direction runs forwards too, which cuDNN cannot do.
    """
    if x.device.type != "cpu" and not causal:
        output: Tensor = lstm(PackedSequence(x, torch.tensor(layout.step_sizes)))[0].data
        return output
    weights: list[Any] = lstm.all_weights  # for each direction: W_ih, W_hh, b_ih, b_hh

    def mirror(rows: Tensor) -> Tensor:
        return rows if causal else rows.index_select(0, layout.mirrored)

    inputs = x, mirror(x)
    gates = torch.stack([linear(rows, w[0], w[2] + w[3]) for rows, w in zip(inputs, weights, strict=True)])
    forward, backward = Recurrence.apply(gates, weights[0][1], weights[1][1], layout)  # type: ignore[no-untyped-call]
    return torch.cat([forward, mirror(backward)], 1)


class Recurrence(torch.autograd.Function):
    """Both directions in step, with all that does not depend on the step before taken out of the loop."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, w_forward: Tensor, w_backward: Tensor, layout: Layout) -> Tensor:
        """From the input's share of the gates [2, rows, 4d], in the order i f g o, to the states h [2, rows, d]."""
        sizes, d = layout.step_sizes, w_forward.shape[1]
        weights = torch.stack([w_forward, w_backward])  # [2, 4d, d]
        transposed = weights.mT
        # tanh(z) = 2 sigmoid(2z) - 1, so one sigmoid serves all four gates.
        doubled = gates.new_ones(4 * d)
        doubled[2 * d : 3 * d] = 2
        steps: list[tuple[Tensor, Tensor, Tensor]] = []
        h = c = gates.new_zeros(2, sizes[0], d)
        for step, (size, z) in enumerate(zip(sizes, gates.split(sizes, 1), strict=True)):
            if size < h.shape[1]:
                h, c = h[:, :size], c[:, :size]
            active = ((torch.bmm(h, transposed).add_(z) if step else z) * doubled).sigmoid_()
            i, f, half_g, o = active.chunk(4, 2)
            c = (f * c).addcmul_(i, half_g, value=2).sub_(i)
            h = c.tanh().mul_(o)
            steps.append((active, c, h))
        active, c, h = (torch.cat(values, 1) for values in zip(*steps, strict=True))
        ctx.save_for_backward(weights, active, c, h)
        ctx.layout = layout
        return h

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weights, active, c, h = ctx.saved_tensors
        sizes, previous = ctx.layout.step_sizes, ctx.layout.previous
        first = sizes[0]
        i, f, half_g, o = active.chunk(4, 2)
        tanh_c = c.tanh()
        h_per_c = torch.addcmul(o, h, tanh_c, value=-1)
        # Start as ∂c/∂z for i, f and g and ∂h/∂z for o; the loop multiplies in the gradients of c and h.
        grad_z = torch.addcmul(active, active, active, value=-1)
        grad_i, grad_f, grad_g, grad_o = grad_z.chunk(4, 2)
        grad_i.mul_(half_g.mul(2).sub_(1))
        grad_f[:, :first] = 0
        grad_f[:, first:].mul_(c.index_select(1, previous))
        grad_g.mul_(i).mul_(4)
        grad_o.mul_(tanh_c)

        columns = grad_z, f, h_per_c, grad_output
        by_step = list(zip(*(column.split(sizes, 1) for column in columns), strict=True))
        later: tuple[Tensor, Tensor] | None = None  # what the next step sends back to h and c
        for step, (step_z, step_f, step_h_per_c, grad_h) in reversed(list(enumerate(by_step))):
            grad_h = _add_to_first(grad_h.clone(), later[0]) if later else grad_h
            grad_c = _add_to_first(grad_h * step_h_per_c, later[1]) if later else grad_h * step_h_per_c
            step_z.mul_(torch.cat([grad_c, grad_c, grad_c, grad_h], 2))
            if step:
                later = torch.bmm(step_z, weights), grad_c.mul_(step_f)
        grad_forward, grad_backward = (z[first:].T @ states[previous] for z, states in zip(grad_z, h, strict=True))
        return grad_z, grad_forward, grad_backward, None


def _add_to_first(total: Tensor, part: Tensor) -> Tensor:
    """Dialogues that go on come first in a step, and only they get anything back from the next."""
    (total if total.shape == part.shape else total[:, : part.shape[1]]).add_(part)
    return total
