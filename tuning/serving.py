"""What MLflow's `python_function` flavour calls in order to serve a model folder. A copy goes into each model."""

from typing import Any

from mlflow import MlflowException

import hcan
from hcan.errors import UserError


class Served:
    def __init__(self, folder: str) -> None:
        self.model = hcan.load(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """A pandas DataFrame of turns gives one of labels and probabilities, row for row."""
        try:
            rows = self.model.predict(model_input, live=bool((params or {}).get("live")))
        except UserError as error:  # MLflow hides the message of any other kind
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return type(model_input)(rows, columns=["predicted_label", *(f"p_{label}" for label in self.model.labels)])


_load_pyfunc = Served
