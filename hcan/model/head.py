"""The attribution module and its readout, for a model that is trained outside this project."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hcan.batch import lay_out
from hcan.config import ModelConfig
from hcan.model.readout import Logits, Readout


class AttributionHead(Readout):
    """Takes the place of a classifier's last linear layer: EAE (eq. 3-7), then the readout of eq. 8-9.

    `size` is that of the host's vector for a turn, and `heads` is `model.ia_heads`. The rest are as in a config.
    """

    def __init__(
        self,
        size: int,
        classes: int,
        *,
        heads: int = 4,
        gaussian: str = "history",
        eae: bool = True,
        intra: bool = True,
        inter: bool = True,
    ) -> None:
        switches = {"gaussian": gaussian, "eae": eae, "intra": intra, "inter": inter}
        # At this width any number of heads fits. EAE itself is sized from `size`.
        config = ModelConfig.model_validate({"ia_heads": heads, "width": heads, "ece_heads": 1, **switches})
        super().__init__(size, classes, config)

    def forward(
        self, g: Tensor, speakers: Tensor, mask: Tensor | None = None, *, lengths: Tensor | Sequence[int] | None = None
    ) -> Logits:
        """`g` is padded, [dialogues, turns, size], with a `mask` that is true at real turns, or with `lengths`.

        Or it is flat, [turns, size], with dialogues of these `lengths` end to end. `speakers` has a whole number for
        each turn. The logits come in the shape of `g`, and are zero at padding.
        """
        real, counts = _real_turns(g, speakers, mask, lengths)
        places = np.flatnonzero(real)
        voices = np.unique(speakers.flatten().cpu().numpy()[places], return_inverse=True)[1]
        layout, rows = lay_out((np.cumsum(counts) - counts)[counts > 0], counts[counts > 0], voices, g.device)
        index = layout.tensor(places[rows])

        def in_place(logits: Tensor) -> Tensor:
            return logits.new_zeros(real.size, logits.shape[1]).index_copy(0, index, logits).view(*real.shape, -1)

        with torch.autocast(g.device.type, enabled=False):  # half precision cannot count the turns of a long dialogue
            flat = self.read_out(g.flatten(0, -2).index_select(0, index).to(self.w_d.weight.dtype), layout)
            recognised = in_place(flat.recognised)
            is_real = layout.tensor(real)
            final = self.w_o(recognised) * is_real[..., None]  # the loss takes its gradient at `recognised`
        return Logits(final, recognised, None if flat.predicted is None else in_place(flat.predicted), is_real)


def _real_turns(
    g: Tensor, speakers: Tensor, mask: Tensor | None, lengths: Tensor | Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Which places of `g` hold a turn, and how many each dialogue has."""
    if g.ndim not in (2, 3):
        raise ValueError(f"g is {list(g.shape)}. Give [dialogues, turns, size], or [turns, size] with lengths.")
    for name, given in ("speakers", speakers), ("mask", mask):
        if given is not None and given.shape != g.shape[:-1]:
            raise ValueError(f"{name} is {list(given.shape)}, and needs one value for each turn: {list(g.shape[:-1])}.")
    if (mask is None) == (lengths is None) or (g.ndim == 2 and lengths is None):
        raise ValueError("Give padded tensors either mask or lengths, and flat ones lengths.")
    if mask is not None:
        real = mask.bool().cpu().numpy()
        counts = real.sum(1)
    else:
        counts = torch.as_tensor(lengths).long().cpu().numpy()
        real = np.ones(len(g), bool) if g.ndim == 2 else np.arange(g.shape[1]) < counts[:, None]
        if real.shape != g.shape[:-1] or real.sum() != counts.sum() or counts.min() < 0:
            raise ValueError(f"The lengths {counts.tolist()} do not fit g, which is {list(g.shape)}.")
    if not real.any():
        raise ValueError("There is no real turn. The mask must be true at turns, and false at padding.")
    return real, counts
