"""The `model` section. A default is what a model folder or params.yaml without that key means."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, field_validator, model_validator

from vqa_pipeline.errors import InputError
from vqa_pipeline.models.catalogue import CUSTOM, FIXED, MCAN, MODELS, Declaration
from vqa_pipeline.params import Rate, Settings, leaves

QUESTION_ENCODER, TEXT_ENCODER = "model.question_encoder", "model.text_encoder"
NAMES = tuple(MODELS)
# What the section still decides when a saved model gives the shape.
FREE_IN_FINE_TUNING = {"dropout", "input_dropout", "classifier_dropout", "descriptions"}
CUSTOM_MODEL = re.compile(r"(?P<file>.+?)(\.py)?:(?P<name>[^\W\d]\w*)")
NO_LABELS = (
    "model.descriptions is labels, but these features have no object names. Use a detector's "
    "regions, set model.descriptions to file or captions, or set model.rada.semantic to false"
)


class RadaSettings(Settings):
    spatial: bool = True
    semantic: bool = True
    entities: bool = True
    relations: bool = True
    guided: bool = True
    rank: PositiveInt = 64
    description_tokens: Annotated[int, Field(ge=3, le=512)] = 256

    @model_validator(mode="after")
    def _each_side_has_a_branch(self) -> Self:
        for pair in (("spatial", "semantic"), ("entities", "relations")):
            if not any(getattr(self, branch) for branch in pair):
                raise ValueError(f"{' and '.join(pair)} are both false; keep at least one")
        return self


class JointSettings(Settings):
    inputs: Literal["both", "question", "picture"] = "both"
    question: Literal["lstm", "mean", "gru"] = "lstm"
    fusion: Literal["product", "sum", "concatenation"] = "product"


class ButdSettings(Settings):
    variant: Literal["openvqa", "original"] = "openvqa"


class MfhSettings(Settings):
    factors: PositiveInt = 5
    glimpses: PositiveInt = 2


class BanSettings(Settings):
    glimpses: PositiveInt = 8
    counting: bool = True


class ModelSettings(Settings):
    section = "model"

    name: str
    question_slots: NonNegativeInt
    region_slots: NonNegativeInt
    levels: Literal["all", "last"]
    box_geometry: bool
    width: PositiveInt
    heads: PositiveInt
    encoder_layers: PositiveInt
    decoder_layers: PositiveInt
    feed_forward_width: PositiveInt
    lstm_width: PositiveInt
    pool_width: PositiveInt
    fused_width: PositiveInt
    dropout: Rate
    question_encoder: str | None = None
    question_image_size: Annotated[int, Field(ge=64, le=496)] | None = None
    answer_embeddings: bool = False
    standardise: bool = False
    input_dropout: Rate = 0.0
    classifier_dropout: Rate = 0.0
    text_encoder: str = "google-bert/bert-base-uncased"
    descriptions: Literal["labels", "file", "captions"] = "labels"
    rada: RadaSettings = RadaSettings()
    joint: JointSettings = JointSettings()
    butd: ButdSettings = ButdSettings()
    mfh: MfhSettings = MfhSettings()
    ban: BanSettings = BanSettings()
    options: dict[str, JsonValue] | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_fixed_values(cls, given: Any) -> Any:
        return given | FIXED.get(str(given.get("name")), {}) if isinstance(given, dict) else given

    @field_validator("name")
    @classmethod
    def _is_a_model(cls, name: str) -> str:
        if name not in NAMES and not CUSTOM_MODEL.fullmatch(name):
            raise ValueError(f"{name!r} is none of {', '.join(NAMES)}, or your own FILE:CLASS")
        return name

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.reads("heads") and self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.text == "question" and self.text_encoder == "learned":
            raise ValueError("encoding the question needs a pretrained text_encoder")
        return self

    @classmethod
    def from_read(cls, values: dict[str, Any]) -> Self:
        """The reverse of `as_read`. Any value will do for a key that the model does not read."""
        required = [name for name, field in cls.model_fields.items() if field.is_required()]
        unread = dict.fromkeys(required, 1) | MCAN | {"box_geometry": False, "dropout": 0}
        return cls.model_validate(unread | values)

    def as_read(self) -> dict[str, Any]:
        """The values that the model reads, which are all that its folder records."""
        values: dict[str, Any] = {}
        for key, value in keyed(self.model_dump()).items():
            group, _, name = key.rpartition(".")
            if self.reads(key):
                (values.setdefault(group, {}) if group else values)[name] = value
        return values

    def reads(self, key: str) -> bool:
        """Whether a key such as `rada.rank` can change this model."""
        return key == "name" or key in self.declaration.parameters.split()

    def require_same_kind(self, given: Self) -> None:
        """That this saved model can be fine-tuned as the one that params.yaml names."""
        is_same = given.declaration.network == self.declaration.network
        if not (is_same and FIXED.get(given.name, {}).items() <= self.model_dump().items()):
            raise InputError(f"model.name is {given.name}, but train.init_from holds a {self.name}")

    @property
    def declaration(self) -> Declaration:
        return CUSTOM if self.is_custom else MODELS[self.name](self)

    @property
    def is_custom(self) -> bool:
        return self.name not in NAMES

    @property
    def text(self) -> str | None:
        return self.declaration.text

    @property
    def description_source(self) -> str | None:
        return self.descriptions if self.text == "description" else None

    @property
    def pretrained_encoder(self) -> str | None:
        return self.text_encoder if self.text and self.text_encoder != "learned" else None

    @property
    def encodes_questions_with(self) -> str | None:
        return self.question_encoder if self.reads("question_encoder") else None

    @property
    def encoders(self) -> dict[str, str | None]:
        """By parameter, the pretrained models that it reads."""
        return {
            TEXT_ENCODER: self.pretrained_encoder,
            QUESTION_ENCODER: self.encodes_questions_with,
        }

    @property
    def need_for_boxes(self) -> str | None:
        has_geometry = self.box_geometry and self.reads("box_geometry")
        return "model.box_geometry is true" if has_geometry else self.declaration.needs_boxes


def keyed(section: dict[str, Any]) -> dict[str, Any]:
    """The section's values by their dotted keys. The options are one value."""
    others = {key: value for key, value in section.items() if key != "options"}
    return dict(leaves(others)) | {"options": section.get("options") or {}}


@dataclass(frozen=True)
class Sizes:
    """What the data, not the parameters, decides of a network's shape."""

    words: int
    word_width: int
    feature_width: int
    answers: int
    text_width: int = 0  # of a pretrained encoder's vectors
    description_words: int = 0  # for a learned one
    state_width: int = 0  # of a question encoder's states
    has_pooled: bool = False  # whether a picture's first region is an embedding of the whole
    embeds_answers: bool = False  # in the space of that embedding

    @property
    def token_width(self) -> int:
        return self.state_width or self.word_width
