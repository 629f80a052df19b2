"""How much of a GPU's memory a run takes, from its config and the sizes of the data alone."""

import numpy as np

from hcan.config import Config
from hcan.data.splits import Splits

FLOAT_BYTES = 4
COPIES_OF_WEIGHTS = 5  # the weights, their gradients, Adam's two moments and one in passing


def training_bytes(config: Config, splits: Splits) -> int:
    """An upper estimate, for the whole model whichever parts are switched off."""
    model, size = config.model, int(splits.train.features.shape[1])
    d, layers = model.width, model.lstm_layers
    weights = 2 * size * d + (24 * layers - 8) * d**2 + 16 * d**2 + 40 * d**2  # input, LSTM, eq. 2, eq. 3-8

    # The worst batch has the longest dialogues, and its grid is at least half full.
    longest = np.sort(splits.train.lengths)[-config.train.batch_size :]
    rows = int(longest.sum())
    cells = min(len(longest) * int(longest[-1]), 2 * rows + int(longest[-1]))
    activations = rows * (3 * size + (32 * layers + 16) * d) + cells * 36 * d
    attention = cells * int(longest[-1]) * (3 * model.ece_heads + 6 * model.ia_heads)
    passes = 2 if config.loss.noise_site == "input" else 1

    # Each split is there whole, and the scored ones a second time in batches.
    turns = len(splits.train.labels) + 2 * sum(len(split.labels) for split in (splits.dev, splits.test) if split)
    return FLOAT_BYTES * (COPIES_OF_WEIGHTS * weights + passes * (activations + attention) + turns * size)
