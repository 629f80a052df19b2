"""A model folder, loaded in order to label conversations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError

from hcan.batch import Dialogues
from hcan.config import build_config
from hcan.data.columns import Reading, assign_roles
from hcan.data.conversations import Conversations, Reader
from hcan.data.dataset import Dataset
from hcan.data.features import Features
from hcan.data.records import table_of
from hcan.data.splits import Sizes
from hcan.data.turns import SPLITS, Corpus
from hcan.data.writing import rows_of
from hcan.environment import choose_device
from hcan.errors import UserError
from hcan.files import check_format
from hcan.folders import MODEL_FILE
from hcan.inference import load_network, predict, predict_live
from hcan.predictions import Predictions
from hcan.presets import read_config_file
from hcan.saved import MODEL_FORMAT, describe_model, weight_files

if TYPE_CHECKING:
    from hcan.encoder.network import Encoder


class Predictor:
    def __init__(self, folder: str | PathLike[str], device: str = "auto") -> None:
        self.folder = Path(folder).expanduser()
        if not describe_model(self.folder) and describe_model(self.folder / "model"):  # a study
            self.folder /= "model"
        if not (description := describe_model(self.folder)):
            raise UserError(f"{folder} is not a model folder: it has no readable {MODEL_FILE}.")
        check_format(description.get("format"), MODEL_FORMAT, self.folder)
        self.device = choose_device(device)
        try:
            self.labels: list[str] = description["labels"]
            self.sizes = Sizes(description["feature_size"], len(self.labels), dict(description.get("columns", {})))
            self.config = build_config([(str(self.folder), read_config_file(self.folder / "config.yaml"))])
            files = (self.folder / name for name in weight_files(description))
            self.networks = [load_network(file.read_bytes(), self.sizes, self.config).to(self.device) for file in files]
        except (KeyError, TypeError, RuntimeError, SafetensorError, FileNotFoundError) as error:
            raise UserError(f"{self.folder} is damaged, so export it again: {str(error).splitlines()[0]}") from None

    @property
    def needs(self) -> str:
        return "text" if self.config.encoder else "features"

    def predict(
        self, data: str | PathLike[str] | Iterable[Any], *, live: bool = False, **reading: Any
    ) -> list[dict[str, Any]]:
        """A row for each turn: its own columns, `predicted_label`, and `p_<label>` for each label.

        `data` is a file or folder, a pandas DataFrame, or a list of turns or of dialogues as a JSON file would have
        them. Turns without a dialogue id are one dialogue. `live` hides each turn's later turns from it, and `reading`
        takes `columns`, `speakers`, `no_label` and `encoding`.
        """
        options = Reading(**reading)
        if isinstance(data, str | PathLike):
            reader = Dataset(str(data), reading=options).reader(self.needs)
        else:
            records = [data] if isinstance(data, Mapping) else data
            if hasattr(data, "to_dict"):  # whose cells may be arrays
                rows = data.to_dict("records")
                records = [
                    {name: it.tolist() if isinstance(it, np.ndarray) else it for name, it in row.items()}
                    for row in rows
                ]
            table = table_of("the data", ((f"item {n}", it) for n, it in enumerate(records, 1)), options)
            if not len(table):
                return []
            if "dialogue" not in assign_roles(table.names, options, table.source):
                options = replace(options, columns={**options.columns, "dialogue": ""})
            reader = Reader([table], options, table.source, self.needs)
        return rows_of(self.label(reader.read(), live).columns())

    def label(self, conversations: Conversations, live: bool = False) -> Predictions:
        features, method = self.features_of(conversations), predict_live if live else predict
        present = [split for split in SPLITS if split in features.turns.split]
        parts = [method(self.networks, Dialogues(features.split(split), self.device)) for split in present]
        vectors = [name for name, size in self.sizes.columns.items() if size > 1]
        return Predictions(conversations, self.labels, self.config.train.metric, np.concatenate(parts), vectors)

    def features_of(self, conversations: Conversations) -> Features:
        columns = conversations.further(self.sizes.columns)
        for name, size in self.sizes.columns.items():
            if (found := columns[name].shape[1]) != size:
                raise UserError(f"The model takes {size} numbers a turn in {name}, and these data have {found}.")
        return replace(self._main_features(conversations.content), columns=columns)

    def _main_features(self, content: Corpus | Features) -> Features:
        if isinstance(content, Features):
            if self.config.encoder:  # and these may be another encoder's
                raise UserError("This model reads text, and these data have only features.")
            if (size := content.vectors.shape[1]) != self.sizes.features:
                raise UserError(f"The model takes {self.sizes.features} features a turn, and these data have {size}.")
            return content
        if not self.config.encoder:
            raise UserError(
                f"This model was trained on ready features, so it cannot read text. It needs a `features` column with "
                f"{self.sizes.features} numbers a turn, from the encoder that made its training data."
            )
        return Features(content.turns, self._encoder.features(self._encoder.read(content)))

    @cached_property
    def _encoder(self) -> "Encoder":
        from hcan.encoder.network import Encoder
        from hcan.encoder.pooling import OUR_POOLING

        assert self.config.encoder
        if not (self.folder / "encoder" / OUR_POOLING).is_file():
            raise UserError(f"{self.folder} lacks its encoder/. Copy the whole folder, or export it again.")
        config = self.config.encoder.model_copy(update={"model": str(self.folder / "encoder"), "epochs": 0})
        return Encoder(config).to(self.device)
