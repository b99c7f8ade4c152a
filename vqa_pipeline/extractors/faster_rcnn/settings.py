"""The `detector` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import Settings, parse_yaml

PictureSide = Annotated[int, Field(ge=32, le=4096)]
MOST_BASE_CONFIGS = 20


class VisualGenomeFiles(Settings):
    weights: str
    objects: str
    attributes: str


class Detectron2Files(Settings):
    config: str | None
    weights: str | None
    objects: str | None


class BoxFiles(Settings):
    annotations: str | None
    images: str | None


class NetworkSettings(Settings):
    blocks: Annotated[list[PositiveInt], Field(min_length=4, max_length=4)]
    width: PositiveInt
    anchor_sizes: Annotated[list[PositiveInt], Field(min_length=1)]
    pool_size: PositiveInt


class TrainingSettings(Settings):
    start: str | None
    steps: PositiveInt
    batch_size: PositiveInt
    regions: Annotated[int, Field(ge=4)]
    learning_rate: PositiveFloat
    seed: NonNegativeInt


class DetectorSettings(Settings):
    section = "detector"

    source: Literal["visual_genome", "detectron2", "train"]
    short_side: PictureSide
    long_side: PictureSide
    visual_genome: VisualGenomeFiles
    detectron2: Detectron2Files
    boxes: BoxFiles
    network: NetworkSettings
    training: TrainingSettings

    @model_validator(mode="after")
    def _sides_are_ordered(self) -> Self:
        if self.short_side > self.long_side:
            raise ValueError("short_side must be at most long_side")
        return self

    def input(self, group: str, role: str) -> Input:
        location = getattr(getattr(self, group), role)
        if location is None:
            raise InputError(
                f"detector.source is {self.source}, but detector.{group}.{role} is null"
            )
        return Input(f"detector.{group}.{role}", location)

    def box_input(self, role: str, dataset: DatasetSettings) -> Input:
        """The `annotations` or `images` to train on: the user's, or else the demo's own."""
        if self.boxes.annotations is None and dataset.format == "scenes":
            return dataset.scenes.input("boxed", role)
        return self.input("boxes", role)

    def checkpoint_files(self) -> list[Input]:
        if self.source == "visual_genome":
            return [
                self.input("visual_genome", role) for role in ("weights", "objects", "attributes")
            ]
        roles = ("weights", "objects") if self.detectron2.objects else ("weights",)
        return [*self.config_chain(), *(self.input("detectron2", role) for role in roles)]

    def config_chain(self) -> dict[Input, dict[str, Any]]:
        """A detectron2 config and those that it builds on, from the first base onwards."""
        chain, source = {}, self.input("detectron2", "config")
        for _ in range(MOST_BASE_CONFIGS):
            chain[source] = content = parse_yaml(source.read_bytes(), source)
            if "_BASE_" not in content:
                return dict(reversed(chain.items()))
            source = source.beside(str(content["_BASE_"]))
        raise InputError(f"{source}: its _BASE_ files lead in a circle")
