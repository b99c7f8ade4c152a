"""The `features` section."""

from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from vqa_pipeline.errors import InputError
from vqa_pipeline.features.import_formats import FileSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.params import Precision, Settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class GridSettings(Settings):
    network: str
    size: Annotated[int, Field(ge=32, le=2048)]
    cells: Annotated[int, Field(ge=1, le=32)]
    last_hidden: bool = False


class FeatureSettings(Settings):
    section = "features"

    source: Literal["regions", "grid", "files", "none", "auto"]
    unreadable: Literal["stop", "skip"]
    precision: Precision
    min_regions: PositiveInt
    max_regions: Annotated[int, Field(ge=1, le=1024)]
    min_confidence: Fraction
    nms_overlap: Fraction
    proposals: Annotated[int, Field(ge=1, le=6000)]
    grid: GridSettings
    files: FileSettings

    @model_validator(mode="after")
    def _counts_are_ordered(self) -> Self:
        if not self.min_regions <= self.max_regions <= self.proposals:
            raise ValueError(
                f"min_regions ({self.min_regions}), max_regions ({self.max_regions}) and "
                f"proposals ({self.proposals}) must each be at most the next"
            )
        return self

    def as_used_by(self, extractor: ExtractorId) -> Self:
        """These settings, changed to those that made a saved model's features."""
        if extractor.kind == "grid":
            return self.model_copy(update={"grid": GridSettings(**extractor.settings)})
        used = {name: value for name, value in extractor.settings.items() if hasattr(self, name)}
        return self.model_copy(update=used)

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
