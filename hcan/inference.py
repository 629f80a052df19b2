"""Trained networks at work on dialogues. Several act as one, by the mean of their probabilities."""

from collections.abc import Iterable, Sequence

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from hcan.batch import Batch, Dialogues
from hcan.config import Config
from hcan.console import progress
from hcan.data.splits import Sizes
from hcan.model.network import HCAN

Probabilities = NDArray[np.float32]  # [turns, classes], in the order of the split


def load_network(weights: bytes, sizes: Sizes, config: Config) -> HCAN:
    with torch.random.fork_rng([]):  # a caller's own random numbers go on as they would have
        network = HCAN(sizes, config)
    network.load_state_dict(safetensors.torch.load(weights))
    return network.eval()


@torch.no_grad()
def _probabilities(networks: Sequence[HCAN], batch: Batch) -> Probabilities:
    each = [network.eval()(batch).final.softmax(1).cpu().numpy() for network in networks]
    return np.asarray(np.mean(each, 0))


def _empty(networks: Sequence[HCAN], dialogues: Dialogues) -> Probabilities:
    return np.empty((len(dialogues.features), networks[0].w_o.out_features), np.float32)


def predict(networks: Sequence[HCAN], dialogues: Dialogues, batches: Iterable[Batch] | None = None) -> Probabilities:
    probabilities = _empty(networks, dialogues)
    for batch in batches or dialogues.by_length():
        probabilities[batch.source_rows] = _probabilities(networks, batch)
    return probabilities


def predict_live(networks: Sequence[HCAN], dialogues: Dialogues) -> Probabilities:
    """Each turn as the last of its dialogue, which is all that a live chat has."""
    if networks[0].is_causal:
        return predict(networks, dialogues)
    probabilities, prefixes = _empty(networks, dialogues), dialogues.prefixes()
    with progress("Scoring each turn without the later ones", int(prefixes.split.lengths.sum()), "turn") as advance:
        for batch in prefixes.by_length():
            last = batch.layout.turns_left == 0
            probabilities[batch.source_rows[last]] = _probabilities(networks, batch)[last]
            advance(len(last))
    return probabilities
