"""HCAN (Lei et al., 2023): data, features, model, loss and training."""

__version__ = "0.1.0"
