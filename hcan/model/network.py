"""The whole model: a backbone gives each turn its vector g, and the readout does the rest."""

from hcan.batch import Batch
from hcan.config import Config
from hcan.data.splits import Sizes
from hcan.linear import adopt_linear
from hcan.model.dagerc import DAGERC
from hcan.model.dialoguernn import DialogueRNN
from hcan.model.ece import ECE
from hcan.model.own import OwnBackbone
from hcan.model.readout import Logits, Readout
from hcan.seeds import initialise

Backbone = ECE | DialogueRNN | DAGERC | OwnBackbone  # from a batch to g [rows, size]


class HCAN(Readout):
    def __init__(self, sizes: Sizes, config: Config, seed: int = 0) -> None:
        backbone = _backbone(sizes, config, seed)
        super().__init__(backbone.size, sizes.classes, config.model)
        self.is_causal = config.model.looks_only_back
        if not isinstance(backbone, OwnBackbone):  # which keeps the weights and the layers that its author gave it
            self.backbone: Backbone = backbone
        initialise(self, seed)
        adopt_linear(self)
        self.backbone = backbone

    def forward(self, batch: Batch) -> Logits:
        return self.read_out(self.backbone(batch), batch.layout)


def _backbone(sizes: Sizes, config: Config, seed: int) -> Backbone:
    model = config.model
    if model.backbone == "ece" or not model.ece:
        return ECE(sizes.features, model)
    if model.is_own:
        return OwnBackbone(sizes, config, seed)
    host = DialogueRNN if model.backbone == "dialoguernn" else DAGERC
    return host(sizes.features, model, **config.backbone_settings)
