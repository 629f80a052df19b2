"""Emotional Continuation Encoding, eq. 1-2: the backbone that gives each utterance its vector g."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from hcan.batch import Batch, Layout
from hcan.config import ModelConfig
from hcan.model.dropout import Dropout
from hcan.model.lstm import run_lstm


class ECE(nn.Module):
    def __init__(self, feature_size: int, config: ModelConfig) -> None:
        super().__init__()
        d = config.width
        self.size, self.causal = 2 * d, config.causal
        self.dropout = Dropout(config.dropout)
        layers = config.lstm_layers if config.ece and config.lstm else 0
        self.lstm = nn.ModuleList(nn.LSTM(2 * d if layer else d, d, bidirectional=True) for layer in range(layers))
        if layers:
            self.project = nn.Identity() if feature_size == d else nn.Linear(feature_size, d)
        else:
            self.project = nn.Linear(feature_size, 2 * d)
        self.attention = GlobalAttention(2 * d, config.ece_heads) if config.ece and config.global_attention else None

    def forward(self, batch: Batch) -> Tensor:
        """g, as [rows, 2d]."""
        layout = batch.layout
        g: Tensor = self.project(self.dropout(batch.features))
        for layer in self.lstm:
            assert isinstance(layer, nn.LSTM)
            g = self.dropout(run_lstm(layer, g, layout, self.causal))  # eq. 1
        if self.attention:
            g = g + self.dropout(self.attention(g, layout, self.causal))  # eq. 2
        return g


class GlobalAttention(nn.Module):
    """Multi-head self-attention within each dialogue, initialised like `nn.MultiheadAttention`."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.w_qkv = nn.Linear(size, 3 * size)
        self.out = nn.Linear(size, size)

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.w_qkv.weight)
        nn.init.zeros_(self.w_qkv.bias)
        nn.init.zeros_(self.out.bias)

    def forward(self, x: Tensor, layout: Layout, causal: bool) -> Tensor:
        qkv = layout.to_grid(self.w_qkv(x)).unflatten(2, (3, self.heads, -1))
        q, k, v = (part.permute(1, 2, 0, 3) for part in qkv.unbind(2))  # [lanes, heads, length, head size]
        visible = layout.same_dialogue.tril() if causal else layout.same_dialogue  # [lanes, i, j]
        mixed = scaled_dot_product_attention(q, k, v, visible[:, None])
        output: Tensor = self.out(layout.from_grid(mixed.permute(2, 0, 1, 3).flatten(2)))
        return output
