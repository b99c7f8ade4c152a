"""The `features` section."""

from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from vqa_pipeline.console import InputError
from vqa_pipeline.params import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class GridSettings(Settings):
    network: str
    size: Annotated[int, Field(ge=32, le=2048)]
    cells: Annotated[int, Field(ge=1, le=32)]


class FeatureSettings(Settings):
    section = "features"

    source: Literal["regions", "grid", "auto"]
    min_regions: PositiveInt
    max_regions: Annotated[int, Field(ge=1, le=1024)]
    min_confidence: Fraction
    nms_overlap: Fraction
    proposals: Annotated[int, Field(ge=1, le=6000)]
    grid: GridSettings

    @model_validator(mode="after")
    def _counts_are_ordered(self) -> Self:
        if not self.min_regions <= self.max_regions <= self.proposals:
            raise ValueError(
                f"min_regions ({self.min_regions}), max_regions ({self.max_regions}) and "
                f"proposals ({self.proposals}) must each be at most the next"
            )
        return self

    def chosen_source(self) -> str:
        if self.source == "auto":
            return "regions" if find_spec("detectron2") else "grid"
        return self.source


def require_detectron2() -> None:
    if not find_spec("detectron2"):
        raise InputError(
            "region features need detectron2, which is not installed. Use ./run on x86-64 Linux, "
            "install detectron2 from conda-forge or source, or set features.source to grid"
        )
