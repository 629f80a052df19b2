"""DialogueRNN (Majumder et al., 2019; arXiv 1811.00405) as a backbone: BiDialogueRNN+Att, but for its last layer.

A listener's state stays as it is, which is the paper's default.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from hcan.batch import Batch, Layout
from hcan.config import ModelConfig
from hcan.linear import linear
from hcan.model.dropout import Dropout
from hcan.model.recurrent import Memory, gru


class Direction(nn.Module):
    """The weights for reading a dialogue one way."""

    def __init__(self, feature_size: int, size: int, emotion_size: int) -> None:
        super().__init__()
        self.global_gru = nn.GRUCell(feature_size + size, size)  # reads u ⊕ q
        self.party_gru = nn.GRUCell(feature_size + size, size)  # reads u ⊕ c
        self.emotion_gru = nn.GRUCell(size, emotion_size)  # reads q
        self.w_alpha = nn.Linear(feature_size, size, bias=False)

    def from_utterances(self, u: Tensor) -> list[Tensor]:
        """All that needs no state: the share of u in two GRUs' gates, and the query of the attention."""
        cells = self.global_gru, self.party_gru
        return [
            *(linear(u, cell.weight_ih[:, : u.shape[1]].contiguous(), cell.bias_ih) for cell in cells),
            self.w_alpha(u),
        ]


class DialogueRNN(nn.Module):
    def __init__(self, feature_size: int, config: ModelConfig, emotion_size: int, output_size: int) -> None:
        """`config.width` is the paper's D_G and D_P, `emotion_size` its D_E, and `output_size` its D_l."""
        super().__init__()
        self.size, self.width, self.emotion_size, self.causal = output_size, config.width, emotion_size, config.causal
        count = 1 if config.causal else 2
        self.directions = nn.ModuleList(Direction(feature_size, config.width, emotion_size) for _ in range(count))
        self.w_beta = nn.Linear(count * emotion_size, count * emotion_size)
        self.w_l = nn.Linear(count * emotion_size, output_size)
        self.dropout = Dropout(config.dropout)

    def forward(self, batch: Batch) -> Tensor:
        layout = batch.layout
        e = self.dropout(self._emotions(batch.features, layout))
        query, states = (layout.to_grid(x).transpose(0, 1)[:, None] for x in (self.w_beta(e), e))  # [lanes, 1, i, size]
        visible = layout.same_dialogue.tril() if self.causal else layout.same_dialogue
        attended = scaled_dot_product_attention(query, states, states, visible[:, None], scale=1)
        g: Tensor = self.dropout(self.w_l(layout.from_grid(attended[:, 0].transpose(0, 1))).relu())
        return g

    def _emotions(self, u: Tensor, layout: Layout) -> Tensor:
        """e, as [rows, directions × D_E]. The directions run in step, on tensors [directions, dialogues, size]."""
        directions = [it for it in self.directions if isinstance(it, Direction)]
        sizes, count, width = layout.step_sizes, len(directions), self.width

        def each_way(rows: Tensor) -> list[Tensor]:
            return [rows] if self.causal else [rows, rows.index_select(0, layout.mirrored)]

        def stacked(weight: Callable[[Direction], Tensor]) -> Tensor:
            """[directions, inputs, outputs], or [directions, 1, outputs] for a bias."""
            return torch.stack([torch.atleast_2d(weight(it).t()) for it in directions])

        known = [it.from_utterances(rows) for it, rows in zip(directions, each_way(u), strict=True)]
        global_inputs, party_inputs, queries = (torch.stack(part).split(sizes, 1) for part in zip(*known, strict=True))
        # Each speaker of each dialogue has a row of `parties` for each direction.
        voices, voice_count = layout.tensor(layout.voice), int(layout.voice.max()) + 1
        slots = torch.stack([rows + number * voice_count for number, rows in enumerate(each_way(voices))])
        w_gq, w_pc = (
            stacked(lambda it: it.global_gru.weight_ih[:, -width:]),
            stacked(lambda it: it.party_gru.weight_ih[:, -width:]),
        )
        w_g, b_g = stacked(lambda it: it.global_gru.weight_hh), stacked(lambda it: it.global_gru.bias_hh)
        w_p, b_p = stacked(lambda it: it.party_gru.weight_hh), stacked(lambda it: it.party_gru.bias_hh)

        memory = Memory(sizes[0], count, len(sizes), width, like=u)
        parties, g, updated = u.new_zeros(count * voice_count, width), u.new_zeros(count, sizes[0], width), []
        for turn, (size, slot) in enumerate(zip(sizes, slots.split(sizes, 1), strict=True)):
            g, party_input = g[:, :size], party_inputs[turn]
            q = parties.index_select(0, slot.flatten()).view_as(g)
            if turn:  # the context c attends to the global states before this turn
                c = memory.attend(g.transpose(0, 1), queries[turn].transpose(0, 1))[:, :, 0].transpose(0, 1)
                party_input = party_input.baddbmm(c, w_pc)
            g = self.dropout(gru(global_inputs[turn].baddbmm(q, w_gq), b_g.baddbmm(g, w_g), g))
            q = self.dropout(gru(party_input, b_p.baddbmm(q, w_p), q))
            parties = parties.index_copy(0, slot.flatten(), q.flatten(0, 1))
            updated.append(q)

        # Nothing above reads e, so it has a loop of its own, with the share of q taken out.
        w_eq, b_eq = stacked(lambda it: it.emotion_gru.weight_ih), stacked(lambda it: it.emotion_gru.bias_ih)
        w_e, b_e = stacked(lambda it: it.emotion_gru.weight_hh), stacked(lambda it: it.emotion_gru.bias_hh)
        e, emotions = u.new_zeros(count, sizes[0], self.emotion_size), []
        for from_q in b_eq.baddbmm(torch.cat(updated, 1), w_eq).split(sizes, 1):
            e = e[:, : from_q.shape[1]]
            emotions.append(e := self.dropout(gru(from_q, b_e.baddbmm(e, w_e), e)))
        forwards, *backwards = torch.cat(emotions, 1)
        return torch.cat([forwards, *(rows.index_select(0, layout.mirrored) for rows in backwards)], 1)
