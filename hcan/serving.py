"""What MLflow's `python_function` flavour calls in order to load and serve a model folder."""

from pathlib import Path
from typing import Any

from hcan.predictor import Predictor


class Served:
    def __init__(self, folder: str) -> None:
        self.predictor = Predictor(Path(folder))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """A pandas DataFrame of turns gives one of labels and probabilities, row for row."""
        rows = self.predictor.predict(model_input, live=bool((params or {}).get("live")))
        return type(model_input)(rows, columns=["predicted_label", *(f"p_{label}" for label in self.predictor.labels)])


_load_pyfunc = Served
