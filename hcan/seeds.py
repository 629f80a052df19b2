"""Separate random streams from one seed."""

import torch
from torch import nn

from hcan.files import digest


def stream(seed: int, name: str) -> int:
    return int(digest([seed, name])[:15], 16)


def initialise(model: nn.Module, seed: int) -> None:
    """Draw each module's weights from a stream named after it, so that variants agree on the parts they share."""
    for name, module in reversed(list(model.named_modules())):  # a parent has the last word on its children
        if reset := getattr(module, "reset_parameters", None):
            torch.manual_seed(stream(seed, f"weights of {name}"))
            reset()
