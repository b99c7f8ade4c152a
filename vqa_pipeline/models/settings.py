"""The `model` section. A default is what a model folder or params.yaml without that key means."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from vqa_pipeline.params import Rate, Settings

NAMES = ("cross_memory", "mcan", "rada", "joint", "butd", "mfh", "ban", "counter")
MCAN = {"question_slots": 0, "region_slots": 0, "levels": "last"}
OWN_MODEL = re.compile(r"(?P<file>.+?)(\.py)?:(?P<name>[^\W\d]\w*)")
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
    def _mcan_is_ablation_a(cls, given: Any) -> Any:
        is_mcan = isinstance(given, dict) and given.get("name") == "mcan"
        return {**given, **MCAN} if is_mcan else given

    @field_validator("name")
    @classmethod
    def _is_a_model(cls, name: str) -> str:
        if name not in NAMES and not OWN_MODEL.fullmatch(name):
            raise ValueError(f"{name!r} is none of {', '.join(NAMES)}, or your own FILE:CLASS")
        return name

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.name in ("cross_memory", "mcan", "rada") and self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.text == "question" and self.text_encoder == "learned":
            raise ValueError(
                f"joint.question is {self.joint.question}, which needs a pretrained text_encoder"
            )
        return self

    @property
    def is_own(self) -> bool:
        return self.name not in NAMES

    @property
    def text(self) -> Literal["description", "question"] | None:
        """What the network is given as `Batch.text`."""
        if self.name == "rada" and self.rada.semantic:
            return "description"
        is_encoded = self.joint.question != "lstm" and self.joint.inputs != "picture"
        return "question" if self.name == "joint" and is_encoded else None

    @property
    def pretrained_encoder(self) -> str | None:
        return self.text_encoder if self.text and self.text_encoder != "learned" else None

    @property
    def need_for_boxes(self) -> str | None:
        needs = {
            "model.box_geometry is true": self.box_geometry,
            "model.rada.spatial is true": self.name == "rada" and self.rada.spatial,
            "model.ban.counting is true": self.name == "ban" and self.ban.counting,
            "model.name is counter": self.name == "counter",
        }
        return next((reason for reason, applies in needs.items() if applies), None)


@dataclass(frozen=True)
class Sizes:
    """What the data, not the parameters, decides of a network's shape."""

    words: int
    word_width: int
    feature_width: int
    answers: int
    text_width: int = 0  # of a pretrained encoder's vectors
    description_words: int = 0  # for a learned one
