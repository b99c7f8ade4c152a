"""The `model` section."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from vqa_pipeline.params import Settings


class ModelSettings(Settings):
    section = "model"

    name: Literal["cross_memory"]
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
    dropout: Annotated[float, Field(ge=0, le=0.99)]

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


@dataclass(frozen=True)
class Sizes:
    """What the data, not the parameters, decides of a network's shape."""

    words: int
    word_width: int
    feature_width: int
    answers: int
