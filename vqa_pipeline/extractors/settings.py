"""The `features` section, and the sources that it chooses among."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from vqa_pipeline.errors import InputError
from vqa_pipeline.features.import_formats import FileSettings, list_feature_files
from vqa_pipeline.io.hub import local_files
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import Precision, Settings

ENCODER = "features.encoder.network"
Fraction = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Source:
    """What is known of a value of features.source before torch is loaded."""

    extractor: str | None  # as MODULE:CLASS in this folder; None if the features are imported
    needs_detector: bool = False  # from the `detector` stage
    gives_labels: bool = False  # or may, if imported
    is_blind: bool = False  # a control, in which no part of a model may see the pictures
    files: Callable[["FeatureSettings"], list[Input]] = lambda _: []  # of the user's, to stamp
    usual_regions: Callable[["FeatureSettings"], int] = lambda _: 0  # to estimate the disk by

    @property
    def reads_pictures(self) -> bool:
        return self.extractor is not None

    def require_libraries(self) -> None:
        if self.needs_detector and not find_spec("detectron2"):
            raise InputError(
                "region features need detectron2, which is not installed. Use ./run on x86-64 "
                "Linux, install it from conda-forge or source, or set features.source to grid"
            )


SOURCES = {
    "regions": Source(
        "faster_rcnn.regions:RegionExtractor",
        needs_detector=True,
        gives_labels=True,
        usual_regions=lambda features: min(max(32, features.min_regions), features.max_regions),
    ),
    "grid": Source("grid:GridExtractor", usual_regions=lambda features: features.grid.cells**2),
    "encoder": Source(
        "encoder:EncoderExtractor",
        files=lambda features: local_files(ENCODER, features.encoder.network),
        usual_regions=lambda features: 1 + features.encoder.cells**2,
    ),
    "files": Source(None, gives_labels=True, files=lambda own: list_feature_files(own.files)),
    "none": Source("blank:BlankExtractor", is_blind=True),
}


class GridSettings(Settings):
    network: str
    size: Annotated[int, Field(ge=32, le=2048)]
    cells: Annotated[int, Field(ge=1, le=32)]
    last_hidden: bool = False


class EncoderSettings(Settings):
    network: str = "google/siglip2-base-patch16-224"
    layer: Annotated[int, Field(le=-1)] = -2
    size: Annotated[int, Field(ge=64, le=1024)] | None = None
    cells: Annotated[int, Field(ge=2, le=31)] = 4


class FeatureSettings(Settings):
    section = "features"

    source: Literal[*SOURCES, "auto"]  # type: ignore[valid-type]
    unreadable: Literal["stop", "skip"]
    precision: Precision
    min_regions: PositiveInt
    max_regions: Annotated[int, Field(ge=1, le=1024)]
    min_confidence: Fraction
    nms_overlap: Fraction
    proposals: Annotated[int, Field(ge=1, le=6000)]
    grid: GridSettings
    encoder: EncoderSettings = EncoderSettings()
    files: FileSettings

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
