"""Every setting of a training run.

Stored units are keyed by how they differ from these defaults, so a default never changes, and a new key's default
keeps the behaviour from before it. What the product starts from is in `presets`.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from hcan.errors import UserError, suggest
from hcan.files import digest, to_yaml
from hcan.plugins import import_path, is_allowed, plugin

CONFIG_FORMAT = 1
LEAST_CONTEXT = 32  # fewer tokens seldom hold two turns
BACKBONE, BACKBONE_CODE = "model.backbone", "model.backbone_code"
BACKBONE_TITLES = {"ece": "ECE", "dialoguernn": "DialogueRNN", "dagerc": "DAG-ERC"}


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
    context: int = Field(0, ge=0)  # tokens of a dialogue that are read together, with speakers; 0 reads each turn alone
    seed: int = Field(0, ge=0)

    @field_validator("context")
    @classmethod
    def _counts_tokens(cls, tokens: int) -> int:
        if 0 < tokens < LEAST_CONTEXT:
            raise ValueError(f"it counts tokens, not turns. Give 0, or at least {LEAST_CONTEXT}, such as 256")
        return tokens


class ModelConfig(Section):
    backbone: str = "ece"  # a built-in one, or module:Class
    backbone_code: str | None = None  # a hash of the source of the latter, so that other code makes another config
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

    @property
    def is_own(self) -> bool:
        return self.backbone not in BACKBONE_TITLES

    @property
    def looks_only_back(self) -> bool:
        return self.causal or self.backbone == "dagerc"

    @property
    def backbone_title(self) -> str:
        return BACKBONE_TITLES.get(self.backbone, self.backbone.partition(":")[2])

    @field_validator("backbone")
    @classmethod
    def _known_backbone(cls, name: str) -> str:
        if name not in BACKBONE_TITLES and not re.fullmatch(r"\w+(\.\w+)*:\w+", import_path(name)):
            raise ValueError(f"use {', '.join(BACKBONE_TITLES)} or, for the class Net in my_model.py, my_model:Net")
        return import_path(name)

    @model_validator(mode="after")
    def _suits_the_backbone(self) -> Self:
        if self.is_own and self.causal:
            raise ValueError("model.causal cannot reach into your own backbone. Give that a setting of its own")
        if self.backbone != "ece":
            return self
        for key, heads, factor in ("ece_heads", self.ece_heads, 2), ("ia_heads", self.ia_heads, 4):
            size = factor * self.width
            if size % heads:
                fits = ", ".join(str(count) for count in range(1, 17) if size % count == 0)
                raise ValueError(
                    f"model.{key} = {heads} does not divide {factor} × model.width = {size}. Use one of {fits}"
                )
        return self


class BackboneConfig(Section):
    """The settings that only this backbone has. `build_config` checks them, since a stored config imports nothing."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, bool | int | float | str] = Field(init=False)


class DialogueRNNSettings(Section):
    emotion_size: int = Field(100, ge=1, le=4096)  # D_E
    output_size: int = Field(200, ge=1, le=8192)  # D_l


class DAGERCSettings(Section):
    layers: int = Field(2, ge=1, le=16)
    window: int = Field(1, ge=1)  # ω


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
    backbone: BackboneConfig | None = None
    loss: LossConfig = LossConfig()
    train: TrainConfig = TrainConfig()

    @property
    def key(self) -> str:
        return digest(self.model_dump(exclude_defaults=True))

    @property
    def backbone_settings(self) -> dict[str, Any]:
        return self.backbone.model_dump() if self.backbone else {}

    @property
    def title(self) -> str:
        """What tables call the model."""
        if self.model.backbone == "ece":
            return "HCAN"
        return self.model.backbone_title + " +EAE" * self.model.eae + " +adv" * (self.loss.weights[1] > 0)

    @property
    def columns(self) -> tuple[str, ...]:
        """The further feature columns that its backbone asks for."""
        return plugin(self.model.backbone).columns if self.model.is_own else ()

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(exclude_none=True))

    def document(self) -> dict[str, Any]:
        """What a config file holds."""
        return {"format": CONFIG_FORMAT, **self.model_dump(exclude_none=True)}

    def to_yaml(self) -> str:
        return to_yaml(self.document())

    def updated(self, changes: Mapping[str, Any], source: str) -> "Config":
        """A checked copy with dotted keys replaced. `source` says in errors where they came from."""
        return build_config([(source, self.flat()), (source, changes)])


SECTIONS: dict[str, type[Section]] = {
    "encoder": EncoderConfig,
    "model": ModelConfig,
    "backbone": BackboneConfig,
    "loss": LossConfig,
    "train": TrainConfig,
}
KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
HOST_SETTINGS: dict[str, type[Section]] = {"ece": Section, "dialoguernn": DialogueRNNSettings, "dagerc": DAGERCSettings}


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


def is_backbone_setting(key: str) -> bool:
    return key.startswith("backbone.")


def check_key(key: str, source: str) -> None:
    if key not in KEYS and not is_backbone_setting(key):
        raise UserError(f"{source}: unknown key {key}. {suggest(key, KEYS)}")


def check_backbone_setting(key: str, backbone: str, source: str) -> None:
    known = [f"backbone.{field.alias or name}" for name, field in _settings_of(backbone).model_fields.items()]
    if key not in known:
        theirs = f"Its own are {', '.join(known)}" if known else "It has none of its own; see model.backbone"
        raise UserError(f"{source}: the backbone {backbone} has no setting {key}. {theirs}.")


@cache
def _settings_of(backbone: str) -> type[Section]:
    if backbone in HOST_SETTINGS:
        return HOST_SETTINGS[backbone]
    # Under aliases, since pydantic keeps some names for itself.
    fields: dict[str, Any] = {
        f"setting_{name}": (kind, Field(default, alias=name, validate_default=True))
        for name, (kind, default) in plugin(backbone).settings().items()
    }
    return create_model("Settings", __base__=Section, **fields)


def build_config(layers: list[tuple[str, Mapping[str, Any]]]) -> Config:
    """Merge (source, dotted keys) layers, the last winning. An error blames the layer that set the key."""
    nested: dict[str, dict[str, Any]] = {"model": {}}
    for source, values in layers:
        before = nested["model"].get("backbone")
        if before and import_path(str(before)) != import_path(str(values.get(BACKBONE, before))):
            nested.pop("backbone", None)  # these were another backbone's
            nested["model"].pop("backbone_code", None)
        for key, value in values.items():
            check_key(key, source)
            section, name = key.split(".", 1)
            nested.setdefault(section, {})[name] = value

    def blame(is_at_fault: Callable[[str], bool]) -> str:
        return next((source for source, values in layers[::-1] if any(map(is_at_fault, values))), layers[-1][0])

    def checked[S: Section](kind: type[S], content: dict[str, Any], *within: str) -> S:
        try:
            return kind.model_validate(content)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            key = ".".join(map(str, [*within, *error["loc"]][:2]))
            message = error["msg"].removeprefix("Value error, ")
            if key in SECTIONS:  # a rule between keys, whose message names them
                raise UserError(f"{blame(lambda name: name in message)}: {message}.") from None
            message = message.replace("Input should", "it should")
            raise UserError(f"{blame(key.__eq__)}: {key} = {error['input']!r}: {message}.") from None

    model, settings = checked(ModelConfig, nested["model"], "model"), nested.pop("backbone", {})
    code = plugin(model.backbone).code if model.is_own and is_allowed(model.backbone) else None
    # A stored config of the user's backbone stays as it is, unless the very code that it was made with is at hand.
    if not model.is_own or (code and model.backbone_code in (None, code)):
        for key in (f"backbone.{name}" for name in settings):
            check_backbone_setting(key, model.backbone, blame(key.__eq__))
        settings = checked(_settings_of(model.backbone), settings, "backbone").model_dump(by_alias=True)
        nested["model"]["backbone_code"] = code
    return checked(Config, nested | {"backbone": settings or None})
