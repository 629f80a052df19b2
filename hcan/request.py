"""The shared options, read for one data set."""

import os
from argparse import Namespace
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hcan.cli import user_path
from hcan.config import Config, build_config
from hcan.console import say
from hcan.data.columns import Reading
from hcan.data.dataset import Dataset
from hcan.errors import UserError
from hcan.files import parse_yaml
from hcan.folders import RUNS, NoWinnerError, best_config_file, only_study, study_folder
from hcan.presets import encoder_keys, encoder_name, resolve_config


@dataclass(frozen=True)
class Request:
    dataset: Dataset
    arguments: Namespace
    out: Path | None

    @cached_property
    def overrides(self) -> dict[str, Any]:
        """What --set and --metric fix."""
        overrides = {}
        for setting in self.arguments.set:
            key, _, value = map(str.strip, setting.partition("="))
            if not value:
                raise UserError(f"--set {setting}: expected KEY=VALUE, as in model.width=128.")
            overrides[key] = parse_yaml(value, f"--set {key}")
        if self.arguments.metric:
            overrides["train.metric"] = build_config(
                [("--metric", {"train.metric": self.arguments.metric})]
            ).train.metric
        return overrides

    @cached_property
    def config(self) -> Config:
        source, encoder = self.arguments.config, self.arguments.encoder
        if source == "best":
            try:
                source = str(best_config_file(self.existing_study()))
            except NoWinnerError as error:
                raise UserError(f"{error} To do without a search, give --config paper, tuned or a file.") from None
        config = resolve_config(
            source,
            official=self.dataset.kind,
            default_encoder=self.dataset.default_encoder,
            encoder=encoder,
            overrides=self.overrides,
        )
        if config.encoder is None and (encoder or any(key.startswith("encoder.") for key in self.overrides)):
            say(f"{self.dataset.argument} holds ready features, so no encoder runs on it.")
        return config

    def with_options(self, **options: Any) -> "Request":
        return replace(self, arguments=Namespace(**vars(self.arguments) | options))

    def study(self) -> Path:
        """The folder that this request's work goes to."""
        if self.arguments.config == "best":
            return self.existing_study()
        return self.out or study_folder(self.dataset.name, self.arguments.name or encoder_name(self.config.encoder))

    def existing_study(self) -> Path:
        name, encoder = self.arguments.name, self.arguments.encoder
        if not name and encoder and not study_folder(self.dataset.name, encoder_name(None)).exists():
            name = encoder_name(build_config([("--encoder", encoder_keys(encoder))]).encoder)
        return only_study(self.out or (study_folder(self.dataset.name, name) if name else RUNS / self.dataset.name))


def dataset_from(argument: str, arguments: Namespace) -> Dataset:
    data_dir = arguments.data_dir or (user_path(text) if (text := os.environ.get("HCAN_DATA_DIR")) else None)
    if odd := [mapping for mapping in arguments.column if "=" not in mapping]:
        raise UserError(f"--column {odd[0]}: expected ROLE=NAME, as in text=Message.")
    columns = {role.strip().lower(): name.strip() for role, _, name in (it.partition("=") for it in arguments.column)}
    reading = Reading(columns, arguments.group_by, arguments.speakers, arguments.no_label, arguments.encoding)
    return Dataset(argument, data_dir, reading)


def read_requests(arguments: Namespace) -> list[Request]:
    if not arguments.dataset:
        raise UserError("Name the data with --dataset: meld, emorynlp, iemocap, demo, or your own file or folder.")
    if arguments.name and arguments.out:
        raise UserError("--name and --out both say where the study is. Give one.")
    datasets = [dataset_from(argument, arguments) for argument in arguments.dataset]
    if len({dataset.name for dataset in datasets}) < len(datasets):
        raise UserError("Two of these data sets have the same name. Run them one at a time, each with its own --name.")
    out = arguments.out
    return [Request(each, arguments, out / each.name if out and len(datasets) > 1 else out) for each in datasets]
