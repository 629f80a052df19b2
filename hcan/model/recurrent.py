"""Steps that DialogueRNN and DAG-ERC share: a GRU's update, and attention over the states so far."""

from typing import Any

import torch
from torch import Tensor


def gru(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """`nn.GRUCell`, given its two linear maps [..., 3 size], so that whichever is known early can leave the loop."""
    size = state.shape[-1]
    (input_gates, input_new), (state_gates, state_new) = (x.split(2 * size, -1) for x in (from_input, from_state))
    reset, keep = (input_gates + state_gates).sigmoid().chunk(2, -1)
    return torch.lerp(torch.addcmul(input_new, reset, state_new).tanh(), state, keep)


class Memory:
    """The states of a recurrence, in one buffer. Stacking them anew at each step would keep turns² of them."""

    def __init__(self, *shape: int, like: Tensor) -> None:
        """`shape` is [dialogues, ..., turns, size]. Dialogues that go on come first."""
        self.states, self.count = like.new_zeros(shape), 0
        self._link = like.new_zeros(()).expand(shape)  # has no content: it carries the gradient of `states`

    def attend(
        self, newest: Tensor, query: Tensor, hidden: Tensor | None = None, parts: Tensor | None = None
    ) -> Tensor:
        """Store `newest` [dialogues, ..., size], and weigh all states so far by softmax(query · state).

        `hidden` [dialogues, ..., 1, states] marks those to leave out. `parts` [dialogues, ..., parts, states] shares
        the weights out among several sums. Returns [dialogues, ..., parts or 1, size].
        """
        self.count += 1
        sums: Tensor
        self._link, sums = _Attend.apply(self._link, newest, query, hidden, parts, self)  # type: ignore[no-untyped-call]
        return sums


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        link: Tensor,
        newest: Tensor,
        query: Tensor,
        hidden: Tensor | None,
        parts: Tensor | None,
        memory: Memory,
    ) -> tuple[Tensor, Tensor]:
        ctx.states = states = memory.states[: len(newest), ..., : memory.count, :]  # later steps write beyond these
        states[..., -1, :] = newest
        scores = query.unsqueeze(-2) @ states.mT
        weights = (scores if hidden is None else scores.masked_fill_(hidden, -torch.inf)).softmax(-1)
        ctx.save_for_backward(query, weights, parts)
        return link.new_zeros(()).expand_as(link), (weights if parts is None else weights * parts) @ states

    @staticmethod
    def backward(ctx: Any, grad_link: Tensor, grad_sums: Tensor) -> tuple[Tensor | None, ...]:
        (query, weights, parts), states = ctx.saved_tensors, ctx.states
        grad_weights, shares = grad_sums @ states.mT, weights
        if parts is not None:
            grad_weights, shares = (grad_weights * parts).sum(-2, keepdim=True), weights * parts
        grad_scores = weights * (grad_weights - (grad_weights * weights).sum(-1, keepdim=True))
        # Only the next step has seen `grad_link`, and for the last step it is new, so adding in place is safe.
        grad_states = grad_link[: len(states), ..., : states.shape[-2], :]
        grad_states += torch.cat([shares, grad_scores], -2).mT @ torch.cat([grad_sums, query.unsqueeze(-2)], -2)
        return grad_link, grad_states[..., -1, :].clone(), (grad_scores @ states).squeeze(-2), None, None, None
