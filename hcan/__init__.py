"""HCAN (Lei et al., 2023): data, features, model, loss and training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from os import PathLike

    from hcan.model.head import AttributionHead
    from hcan.model.loss import Loss, cognitive_loss
    from hcan.model.readout import Logits
    from hcan.predictor import Predictor

__version__ = "0.1.0"
__all__ = ["AttributionHead", "Logits", "Loss", "cognitive_loss", "load"]

# Imported on first use, since commands such as --help should not wait for torch.
_HOMES = {"AttributionHead": "head", "Logits": "readout", "Loss": "loss", "cognitive_loss": "loss"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hcan' has no attribute {name!r}")
    return getattr(import_module(f"hcan.model.{_HOMES[name]}"), name)


def load(folder: "str | PathLike[str]", device: str = "auto", allow: str | None = None) -> "Predictor":
    """A model's folder, or a study's, ready to `predict`. `allow` names a backbone that may be imported for it."""
    from hcan import plugins
    from hcan.predictor import Predictor

    if allow:
        plugins.allow(allow)
    return Predictor(folder, device)
