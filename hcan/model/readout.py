"""All that follows g: the attribution module, and the readout of eq. 8-9."""

from typing import NamedTuple

from torch import Tensor, nn

from hcan.batch import Layout
from hcan.config import ModelConfig
from hcan.model.eae import EAE


class Logits(NamedTuple):
    """Each is [rows, classes], or [dialogues, turns, classes] beside a mask."""

    final: Tensor  # eq. 9: the label
    recognised: Tensor  # eq. 8: D_src
    predicted: Tensor | None  # eq. 11: D_tmp, from earlier turns; None without EAE
    mask: Tensor | None = None  # [dialogues, turns]: false at padding


class Readout(nn.Module):
    def __init__(self, size: int, classes: int, config: ModelConfig) -> None:
        """`size` is that of g."""
        super().__init__()
        self.eae = EAE(size, config) if config.eae else None
        self.w_d = nn.Linear(size, classes, bias=False)
        self.w_o = nn.Linear(classes, classes)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.eye_(self.w_o.weight)
        nn.init.zeros_(self.w_o.bias)

    def read_out(self, g: Tensor, layout: Layout) -> Logits:
        predicted = self.eae(g, layout, self.w_d.weight) if self.eae else None  # eq. 3-7 and 11
        recognised = self.w_d(g) if predicted is None else self.w_d(g) + predicted  # eq. 8
        return Logits(self.w_o(recognised), recognised, predicted)  # eq. 9
