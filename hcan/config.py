"""Every setting of a training run.

Stored units are keyed by how they differ from these defaults, so a default never changes, and a new key's default
keeps the behaviour from before it. What the product starts from is in `presets`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from hcan.errors import UserError, suggest
from hcan.files import digest, to_yaml

CONFIG_FORMAT = 1


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _booleans_are_not_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("it is not a switch, so give it a value")
        return value


class EncoderConfig(Section):
    model: str = Field("FacebookAI/roberta-base", min_length=1)
    epochs: int = Field(2, ge=0)  # 0 runs the encoder as it is
    lr: float = Field(5e-5, gt=0)
    batch_size: int = Field(32, ge=1)
    frozen_share: float = Field(0.34, ge=0, lt=1)  # of the layers, from the embeddings up
    max_tokens: int = Field(128, ge=4)
    seed: int = Field(0, ge=0)


class ModelConfig(Section):
    backbone: Literal["ece"] = "ece"
    width: int = Field(1024, ge=1, le=4096)  # d
    lstm_layers: int = Field(1, ge=1, le=16)
    ece_heads: int = Field(8, ge=1)
    ia_heads: int = Field(4, ge=1)
    dropout: float = Field(0.2, ge=0, le=0.99)
    gaussian: Literal["history", "scores", "none"] = "history"
    causal: bool = False  # looks only backwards
    ece: bool = True
    lstm: bool = True
    global_attention: bool = True
    eae: bool = True
    intra: bool = True
    inter: bool = True

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        for key, heads, factor in ("ece_heads", self.ece_heads, 2), ("ia_heads", self.ia_heads, 4):
            size = factor * self.width
            if size % heads:
                fits = ", ".join(str(count) for count in range(1, 17) if size % count == 0)
                raise ValueError(
                    f"model.{key} = {heads} does not divide {factor} × model.width = {size}. Use one of {fits}"
                )
        return self


class LossConfig(Section):
    alpha: float = Field(0.2, ge=0)
    beta: float = Field(0.05, ge=0)
    epsilon: float = Field(1.0, ge=0)
    noise_site: Literal["attribution", "input"] = "attribution"
    adversarial: bool = True

    @property
    def weights(self) -> tuple[float, float]:
        """α and β in force. L_adv holds 2β of cross-entropy; without it, KL keeps its relative weight this way."""
        return (self.alpha, self.beta) if self.adversarial else (self.alpha / (1 + 2 * self.beta), 0)


class TrainConfig(Section):
    lr: float = Field(1e-4, gt=0)
    batch_size: int = Field(32, ge=1)  # dialogues
    epochs: int = Field(60, ge=1)
    patience: int = Field(10, ge=1)
    weight_decay: float = Field(0.0, ge=0)
    metric: str = "weighted"

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, name: str) -> str:
        short = re.sub(r"^(weighted|macro|micro)[-_]f1", r"\1", name)
        if not re.fullmatch(r"weighted|macro|micro-without:.+", short):
            raise ValueError("use weighted, macro or micro-without:CLASS")
        return short


class Config(Section):
    encoder: EncoderConfig | None = None  # None where the data are ready features
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    train: TrainConfig = TrainConfig()

    @property
    def key(self) -> str:
        return digest(self.model_dump(exclude_defaults=True))

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(exclude_none=True))

    def document(self) -> dict[str, Any]:
        """What a config file holds."""
        return {"format": CONFIG_FORMAT, **self.model_dump(exclude_none=True)}

    def to_yaml(self) -> str:
        return to_yaml(self.document())

    def updated(self, changes: Mapping[str, Any], source: str) -> "Config":
        """A checked copy with dotted keys replaced. `source` says in errors where they came from."""
        return build_config([(source, self.flat() | dict(changes))])


SECTIONS: dict[str, type[Section]] = {
    "encoder": EncoderConfig,
    "model": ModelConfig,
    "loss": LossConfig,
    "train": TrainConfig,
}
KEY_TYPES = {
    f"{name}.{key}": field.annotation
    for name, section in SECTIONS.items()
    for key, field in section.model_fields.items()
}


def flatten(content: Mapping[str, Any], source: str = "config") -> dict[str, Any]:
    """Accept both `model.width: 64` and `model: {width: 64}`."""
    flat: dict[str, Any] = {}
    for name, value in content.items():
        nested = name in SECTIONS and isinstance(value, Mapping)
        for key, item in ({f"{name}.{key}": item for key, item in value.items()} if nested else {name: value}).items():
            if key in flat:
                raise UserError(f"{source}: {key} is given twice. Keep one.")
            flat[str(key)] = item
    return flat


def check_key(key: str, source: str) -> None:
    if key not in KEY_TYPES:
        raise UserError(f"{source}: unknown key {key}. {suggest(key, KEY_TYPES)}")


def build_config(layers: list[tuple[str, Mapping[str, Any]]]) -> Config:
    """Merge (source, dotted keys) layers, the last winning. An error blames the layer that set the key."""
    nested: dict[str, dict[str, Any]] = {}
    for source, values in layers:
        for key, value in values.items():
            check_key(key, source)
            section, name = key.split(".")
            nested.setdefault(section, {})[name] = value

    def blame(is_at_fault: Callable[[str], bool]) -> str:
        return next((source for source, values in layers[::-1] if any(map(is_at_fault, values))), layers[-1][0])

    try:
        return Config.model_validate(nested)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key, message = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
        if key in SECTIONS:  # a rule between keys, whose message names them
            raise UserError(f"{blame(lambda name: name in message)}: {message}.") from None
        message = message.replace("Input should", "it should")
        raise UserError(f"{blame(key.__eq__)}: {key} = {error['input']!r}: {message}.") from None
