"""HCAN (Lei et al., 2023): data, features, model, loss and training."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from hcan.predictor import Predictor

__version__ = "0.1.0"


def load(folder: "str | PathLike[str]", device: str = "auto") -> "Predictor":
    """A model's folder, or a study's, ready to `predict`."""
    from hcan.predictor import Predictor

    return Predictor(folder, device)
