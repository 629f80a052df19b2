"""DAG-ERC (Shen et al., 2021; arXiv 2105.12907) as a backbone: all of it but its last linear layer."""

import numpy as np
import torch
from torch import Tensor, nn

from hcan.batch import Batch, Layout
from hcan.config import ModelConfig
from hcan.linear import linear
from hcan.model.dropout import Dropout
from hcan.model.recurrent import Memory, gru

Edges = list[tuple[Tensor, Tensor]]  # for each step but the first, what `Memory.attend` takes as hidden and as parts


class DAGERC(nn.Module):
    def __init__(self, feature_size: int, config: ModelConfig, layers: int, window: int) -> None:
        """`window` is the paper's ω."""
        super().__init__()
        self.size, self.window = config.width, window
        self.project = nn.Linear(feature_size, self.size)
        self.layers = nn.ModuleList(Layer(self.size) for _ in range(layers))
        self.output = nn.Sequential(
            nn.Linear(feature_size + (layers + 1) * self.size, self.size),
            nn.ReLU(),
            nn.Linear(self.size, self.size),
            nn.ReLU(),
            Dropout(config.dropout),
        )

    def forward(self, batch: Batch) -> Tensor:
        edges, h = _edges(batch.layout, self.window, batch.features), [self.project(batch.features).relu()]
        for layer in self.layers:
            h.append(layer(h[-1], batch.layout, edges))
        g: Tensor = self.output(torch.cat([*h, batch.features], 1))
        return g


def _edges(layout: Layout, window: int, like: Tensor) -> Edges:
    """A turn hears every turn back to its speaker's ω-th last, or back to the start if there is no such turn."""
    speakers = np.full((len(layout.lengths), layout.lengths[0]), -1)
    speakers[layout.dialogue, layout.turn] = layout.speaker
    edges = []
    for turn, size in list(enumerate(layout.step_sizes))[1:]:
        same = speakers[:size, None, :turn] == speakers[:size, turn, None, None]  # [dialogues, 1, earlier turns]
        own_turns_since = same.sum(2, keepdims=True) - same.cumsum(2)
        relations = layout.tensor(np.concatenate([same, ~same], 1)).to(like.dtype)
        edges.append((layout.tensor(own_turns_since >= window), relations))
    return edges


class Layer(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        # The paper's score is linear in both turns' states. The hearer's share is the same for all that it hears, so
        # the softmax cancels it.
        self.w_alpha = nn.Linear(size, 1, bias=False)
        self.w_same, self.w_other = (nn.Linear(size, size, bias=False) for _ in range(2))
        self.nodal, self.contextual = nn.GRUCell(size, size), nn.GRUCell(size, size)

    def forward(self, below: Tensor, layout: Layout, edges: Edges) -> Tensor:
        """H of the layer below to H of this one, both [rows, size]."""
        nodal, contextual, sizes = self.nodal, self.contextual, layout.step_sizes
        # The nodal unit has H below as its input and M as its state, and the contextual unit has them the other way.
        w_relations = torch.cat([self.w_same.weight, self.w_other.weight], 1)
        w_m, b_m = torch.cat([nodal.weight_hh, contextual.weight_ih]), torch.cat([nodal.bias_hh, contextual.bias_ih])
        nodal_inputs = linear(below, nodal.weight_ih, nodal.bias_ih)
        contextual_states = linear(below, contextual.weight_hh, contextual.bias_hh)

        memory, h = Memory(sizes[0], len(sizes), below.shape[1], like=below), list[Tensor]()
        steps = zip(below.split(sizes), nodal_inputs.split(sizes), contextual_states.split(sizes), strict=True)
        for turn, (own, nodal_input, contextual_state) in enumerate(steps):
            if turn:
                query = self.w_alpha.weight.expand(len(own), -1)
                by_relation = memory.attend(h[-1][: len(own)], query, *edges[turn - 1])  # [dialogues, 2, size]
                m = linear(by_relation.flatten(1), w_relations)
            else:
                m = torch.zeros_like(own)
            nodal_state, contextual_input = linear(m, w_m, b_m).chunk(2, 1)
            h.append(gru(nodal_input, nodal_state, m) + gru(contextual_input, contextual_state, own))
        return torch.cat(h)
