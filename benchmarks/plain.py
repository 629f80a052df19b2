"""The training baseline: the full HCAN on padded batches, from stock modules and with stock Adam."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.nn.utils import rnn

from hcan.config import Config, LossConfig, ModelConfig
from hcan.data.splits import Split, Splits
from hcan.metrics import Metric

Dialogue = tuple[Tensor, Tensor, Tensor]


class Padded(NamedTuple):
    features: Tensor  # [dialogues, turns, feature size]
    speakers: Tensor  # [dialogues, turns]
    labels: Tensor  # [real turns]
    lengths: Tensor  # [dialogues], on the host
    real: Tensor  # [dialogues, turns]


def dialogues_of(split: Split, dtype: torch.dtype = torch.float32) -> list[Dialogue]:
    columns = torch.tensor(split.features, dtype=dtype), torch.tensor(split.speakers), torch.tensor(split.labels)
    features, speakers, labels = (column.split(split.lengths.tolist()) for column in columns)
    return list(zip(features, speakers, labels, strict=True))


def pad(dialogues: list[Dialogue], device: str) -> Padded:
    lengths = torch.tensor([len(dialogue[2]) for dialogue in dialogues])
    features, speakers = (rnn.pad_sequence([it[column] for it in dialogues], batch_first=True) for column in (0, 1))
    labels, real = torch.cat([dialogue[2] for dialogue in dialogues]), torch.arange(len(features[0])) < lengths[:, None]
    return Padded(features.to(device), speakers.to(device), labels.to(device), lengths, real.to(device))


class Plain(nn.Module):
    def __init__(self, feature_size: int, classes: int, config: ModelConfig) -> None:
        super().__init__()
        d, layers, self.heads = config.width, config.lstm_layers, config.ia_heads
        self.dropout = nn.Dropout(config.dropout)
        self.project = nn.Linear(feature_size, d) if feature_size != d else nn.Identity()
        self.lstm = nn.LSTM(d, d, layers, bidirectional=True, dropout=config.dropout * (layers > 1))
        self.attention = nn.MultiheadAttention(2 * d, config.ece_heads, batch_first=True)
        self.eae = nn.ModuleDict({name: nn.Linear(2 * d, 4 * d, False) for name in ("w_qa", "w_qe", "w_k", "w_v")})
        self.eae["lam"] = nn.Linear(4 * d, 2 * d, False)
        self.gaussian = nn.Parameter(torch.tensor([1.0, 0.0]))  # μ and log σ
        self.w_d = nn.Linear(2 * d, classes, False)
        self.w_o = nn.Linear(classes, classes)
        self.w_o.load_state_dict({"weight": torch.eye(classes), "bias": torch.zeros(classes)})

    def forward(self, features: Tensor, batch: Padded) -> tuple[Tensor, Tensor]:
        """g and λ(v̂), each [real turns, 2d]."""
        inputs = rnn.pack_padded_sequence(self.project(self.dropout(features)), batch.lengths, True, False)
        local = self.dropout(rnn.pad_packed_sequence(self.lstm(inputs)[0], batch_first=True)[0])
        g = local + self.dropout(self.attention(local, local, local, ~batch.real, need_weights=False)[0])

        def heads(name: str) -> Tensor:
            projected: Tensor = self.eae[name](g).unflatten(2, (self.heads, -1))
            return projected.transpose(1, 2)

        keys = heads("w_k").mT / math.sqrt(2 * g.shape[2] / self.heads)
        own = batch.speakers[:, None, :, None] == batch.speakers[:, None, None]
        scores = (heads("w_qa") @ keys).where(own, heads("w_qe") @ keys)
        steps = torch.arange(g.shape[1], device=g.device)
        gaps = steps[:, None] - steps
        attended = scores.where(gaps > 0, -1e30).softmax(3).tril(-1) @ heads("w_v")
        mu, sigma = self.gaussian[0], self.gaussian[1].exp()
        density = (-0.5 * ((gaps - mu) / sigma) ** 2).exp() / (sigma * math.sqrt(2 * math.pi))
        return g[batch.real], self.eae["lam"](density.tril(-1) @ attended.transpose(1, 2).flatten(2))[batch.real]

    def label(self, g: Tensor, attribution: Tensor) -> Tensor:
        logits: Tensor = self.w_o(self.w_d(g + attribution))
        return logits

    def loss(self, batch: Padded, config: LossConfig) -> Tensor:
        at_input = config.noise_site == "input"
        features = batch.features.requires_grad_(at_input)
        g, attribution = self(features, batch)
        cross = cross_entropy(self.label(g, attribution), batch.labels)
        log_tmp, log_src = self.w_d(attribution).log_softmax(1), self.w_d(g + attribution).log_softmax(1)
        kl: Tensor = (log_tmp.exp() * (log_tmp - log_src)).sum(1).mean()
        gradient = torch.autograd.grad(cross, [features if at_input else attribution], retain_graph=True)[0]
        noise = config.epsilon * normalize(gradient, dim=-1)
        attacked = (
            self.label(*self(features.detach() + noise, batch)) if at_input else self.label(g, attribution + noise)
        )
        return (1 + config.beta) * cross + config.alpha * kl + config.beta * cross_entropy(attacked, batch.labels)


def epochs(splits: Splits, config: Config, seed: int = 0, device: str = "cpu") -> Iterator[tuple[float, float]]:
    """Yield each epoch's training seconds and validation F1."""
    torch.manual_seed(seed)
    train, dev, size = dialogues_of(splits.train), dialogues_of(splits.dev), config.train.batch_size
    model = Plain(splits.train.features.shape[1], len(splits.labels), config.model).to(device)
    adam = torch.optim.Adam(model.parameters(), lr=config.train.lr)
    for _ in range(config.train.epochs):
        start, order = time.perf_counter(), torch.randperm(len(train)).tolist()
        model.train()
        for first in range(0, len(order), size):
            loss = model.loss(pad([train[index] for index in order[first : first + size]], device), config.loss)
            loss.backward()
            adam.step()
            adam.zero_grad()
        loss.item()  # waits for a GPU
        seconds = time.perf_counter() - start
        model.eval()
        with torch.no_grad():
            batches = (pad(dev[first : first + size], device) for first in range(0, len(dev), size))
            predicted = torch.cat([model.label(*model(batch.features, batch)).argmax(1) for batch in batches])
        yield seconds, Metric("weighted", splits.labels)(splits.dev.labels, predicted.cpu().numpy())
