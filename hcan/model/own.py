"""A user's module as a backbone. It reads and returns padded tensors, where the rest of the model has flat rows."""

import numpy as np
import torch
from torch import Tensor, nn

from hcan.batch import Batch, Dialogues
from hcan.config import Config
from hcan.console import say_once
from hcan.data.splits import Sizes, Split
from hcan.errors import UserError
from hcan.plugins import plugin
from hcan.seeds import stream


class OwnBackbone(nn.Module):
    def __init__(self, sizes: Sizes, config: Config, seed: int) -> None:
        super().__init__()
        self.plugin = found = plugin(config.model.backbone)
        if found.code != config.model.backbone_code:
            raise UserError(
                f"The code of {found.name} has changed since this was trained, so the same weights could give other "
                "labels. Import the version that trained it; a model's folder has a copy in backbone/."
            )
        column_sizes = {name: sizes.columns[name] for name in found.columns}
        arguments = config.backbone_settings | ({"column_sizes": column_sizes} if column_sizes else {})

        def build() -> nn.Module:
            torch.manual_seed(stream(seed, "weights of backbone"))
            with found.blamed():
                module: nn.Module = found.module_class(sizes.features, **arguments)
            return module

        self.module = build()
        is_lazy = any(map(nn.parameter.is_lazy, self.parameters()))  # its first call makes its weights
        self.size = self._rehearse(sizes)
        if not is_lazy:  # anew, since whatever it cached in the rehearsal would stay on the CPU
            self.module = build()
        for weight in self.parameters():
            weight.data = weight.data.contiguous()  # fused Adam ignores strides

    def forward(self, batch: Batch) -> Tensor:
        layout = batch.layout
        speakers = layout.tensor(layout.speaker_number)
        inputs = batch.features, speakers, torch.ones_like(speakers, dtype=torch.bool)
        features, speakers, mask = map(layout.to_padded, inputs)
        columns = {name: layout.to_padded(batch.columns[name]) for name in self.plugin.columns}
        with self.plugin.blamed():
            g = self.module(features, speakers, mask, *([columns] if columns else []))
        if not (isinstance(g, Tensor) and g.ndim == 3 and g.shape[:2] == mask.shape):
            returned = list(g.shape) if isinstance(g, Tensor) else f"a {type(g).__name__}"
            raise UserError(
                f"{self.plugin.name} returned {returned} for {len(mask)} dialogues of up to {mask.shape[1]} turns. "
                "It must return one tensor, [dialogues, turns, size]."
            )
        return layout.from_padded(g).to(features.dtype)

    @torch.no_grad()
    def _rehearse(self, sizes: Sizes) -> int:
        """Find the size of g, and whether a dialogue's g depends on the others in its batch."""
        rng, turns = np.random.default_rng(0), 8

        def noise(size: int) -> np.ndarray:
            return rng.standard_normal((turns, size), np.float32)

        columns = {name: noise(size) for name, size in sizes.columns.items()}
        split = Split(noise(sizes.features), np.arange(turns) % 2, np.zeros(turns, int), np.array([3, 5]), columns)
        dialogues = Dialogues(split, torch.device("cpu"))
        alone, together = dialogues.batch(np.array([0])), dialogues.batch(np.array([0, 1]))
        g = self.eval()(alone)
        if not torch.allclose(g, self(together)[together.source_rows < len(g)], rtol=1e-3, atol=1e-4):
            say_once(
                f"{self.plugin.name} gives a dialogue other vectors beside a longer one than alone, so its labels will "
                "depend on the batch. Check that it uses `mask`, and takes dialogues as the first dimension."
            )
        self.train()
        return int(g.shape[1])
