"""The `detector` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from vqa_pipeline.console import InputError
from vqa_pipeline.datasets.settings import DatasetSettings, scene_input
from vqa_pipeline.inputs import Input
from vqa_pipeline.params import Settings

PictureSide = Annotated[int, Field(ge=32, le=4096)]


class BoxFiles(Settings):
    annotations: str | None
    images: str | None


class NetworkSettings(Settings):
    blocks: Annotated[list[PositiveInt], Field(min_length=4, max_length=4)]
    width: PositiveInt
    anchor_sizes: Annotated[list[PositiveInt], Field(min_length=1)]
    pool_size: PositiveInt
    short_side: PictureSide
    long_side: PictureSide


class TrainingSettings(Settings):
    start: str | None
    steps: PositiveInt
    batch_size: PositiveInt
    regions: Annotated[int, Field(ge=4)]
    learning_rate: PositiveFloat
    seed: NonNegativeInt


class DetectorSettings(Settings):
    section = "detector"

    source: Literal["train"]
    boxes: BoxFiles
    network: NetworkSettings
    training: TrainingSettings

    @model_validator(mode="after")
    def _sides_are_ordered(self) -> Self:
        if self.network.short_side > self.network.long_side:
            raise ValueError("network.short_side must be at most network.long_side")
        return self

    def box_input(self, role: str, dataset: DatasetSettings) -> Input:
        """The `annotations` or `images` to train on: the user's, or else the demo's own."""
        if self.boxes.annotations is None and dataset.format == "scenes":
            return scene_input("boxed", role)
        location = getattr(self.boxes, role)
        if location is None:
            raise InputError(
                f"detector.boxes.{role} is null, but a detector is trained on boxes. "
                "For pictures that have none, set features.source to grid"
            )
        return Input(f"detector.boxes.{role}", location)

    def box_files(self, dataset: DatasetSettings) -> list[Input]:
        annotations = self.box_input("annotations", dataset)
        return [] if self.boxes.annotations is None else [annotations]
