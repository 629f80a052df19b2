"""HCAN: a backbone, the attribution module and the readout of eq. 8-9."""

from typing import NamedTuple

from torch import Tensor, nn

from hcan.batch import Layout
from hcan.config import ModelConfig
from hcan.linear import adopt_linear
from hcan.model.eae import EAE
from hcan.model.ece import ECE
from hcan.seeds import initialise


class Logits(NamedTuple):
    """Each is [rows, classes]."""

    final: Tensor  # eq. 9: the label
    recognised: Tensor  # eq. 8: D_src
    predicted: Tensor | None  # eq. 11: D_tmp, from earlier turns; None without EAE


class HCAN(nn.Module):
    def __init__(self, feature_size: int, classes: int, config: ModelConfig, seed: int = 0) -> None:
        super().__init__()
        self.is_causal = config.causal
        self.backbone = ECE(feature_size, config)
        self.eae = EAE(self.backbone.size, config) if config.eae else None
        self.w_d = nn.Linear(self.backbone.size, classes, bias=False)
        self.w_o = nn.Linear(classes, classes)
        initialise(self, seed)
        adopt_linear(self)

    def reset_parameters(self) -> None:
        nn.init.eye_(self.w_o.weight)
        nn.init.zeros_(self.w_o.bias)

    def forward(self, features: Tensor, layout: Layout) -> Logits:
        g = self.backbone(features, layout)  # eq. 1-2: [rows, 2d]
        predicted = self.eae(g, layout, self.w_d.weight) if self.eae else None  # eq. 3-7 and 11
        recognised = self.w_d(g) if predicted is None else self.w_d(g) + predicted  # eq. 8
        return Logits(self.w_o(recognised), recognised, predicted)  # eq. 9
