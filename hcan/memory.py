"""How much of a GPU's memory a run takes, estimated without one."""

import numpy as np

from hcan.config import Config
from hcan.data.splits import Splits

FLOAT_BYTES = 4
COPIES_OF_WEIGHTS = 5  # the weights, their gradients, Adam's two moments and one in passing
PASSING_ACTIVATIONS = 2  # for each one kept: its gradient, and what is made on the way


def training_bytes(config: Config, splits: Splits) -> int:
    """An upper estimate."""
    weights, activations = (_counted if config.model.backbone == "ece" else _measured)(config, splits)
    passes = 2 if config.loss.noise_site == "input" else 1
    # Each split is there whole, and the scored ones a second time in batches.
    turns = len(splits.train.labels) + 2 * sum(len(split.labels) for split in (splits.dev, splits.test) if split)
    data = turns * (splits.sizes.features + sum(splits.sizes.columns.values()))
    return FLOAT_BYTES * (COPIES_OF_WEIGHTS * weights + passes * activations + data)


def _counted(config: Config, splits: Splits) -> tuple[int, int]:
    """How many numbers are weights and a batch's activations in HCAN, whichever parts are switched off."""
    model, size = config.model, int(splits.train.features.shape[1])
    d, layers = model.width, model.lstm_layers
    weights = 2 * size * d + (24 * layers - 8) * d**2 + 16 * d**2 + 40 * d**2  # input, LSTM, eq. 2, eq. 3-8

    # The worst batch has the longest dialogues, and its grid is at least half full.
    longest = np.sort(splits.train.lengths)[-config.train.batch_size :]
    rows = int(longest.sum())
    cells = min(len(longest) * int(longest[-1]), 2 * rows + int(longest[-1]))
    activations = rows * (3 * size + (32 * layers + 16) * d) + cells * 36 * d
    attention = cells * int(longest[-1]) * (3 * model.ece_heads + 6 * model.ia_heads)
    return weights, activations + attention


def _measured(config: Config, splits: Splits) -> tuple[int, int]:
    """The same for any backbone, from what the longest dialogue keeps for the backward pass on the CPU."""
    import torch

    from hcan.batch import Dialogues
    from hcan.model.network import HCAN

    model, lengths, kept = HCAN(splits.sizes, config), splits.train.lengths, {}
    dialogues = Dialogues(splits.train, torch.device("cpu"))

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes() // FLOAT_BYTES
        return tensor.detach()  # with its history, the graph would hold itself for ever

    def kept_for(copies: int) -> int:
        kept.clear()
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            model(dialogues.batch(np.repeat(lengths.argmax(), copies)))
        return sum(kept.values())

    one, two = kept_for(1), kept_for(2)
    batch = one + (min(config.train.batch_size, len(lengths)) - 1) * (two - one)
    return sum(weight.numel() for weight in model.parameters()), PASSING_ACTIVATIONS * batch
