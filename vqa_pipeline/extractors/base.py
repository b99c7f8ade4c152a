"""The Extractor seam: whatever turns pictures into regions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from PIL import Image

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.settings import SOURCES, FeatureSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.runtime.device import Hardware, choose_hardware


class Extractor(ABC):
    """A new one is a file with a subclass, and a line in settings.SOURCES."""

    kind: str  # its key there
    algorithm = 1  # raised when the same weights and settings begin to give other features
    batch_size = 1
    has_pooled = False  # whether a picture's first region is an embedding of the whole
    has_text_tower = False  # whether its `network` embeds texts in the same space as that
    object_names: Sequence[str] = ()
    attribute_names: Sequence[str] = ()

    def __init__(self, settings: dict[str, Any], hardware: Hardware, folder: Path | None = None):
        """`folder` holds its weights, if a stage or `save` has put them there."""
        self.identity = ExtractorId(self.kind, self.algorithm, None, settings)
        self.hardware = hardware

    @classmethod
    def restored(cls, identity: ExtractorId, hardware: Hardware, folder: Path) -> Self:
        return cls(identity.settings, hardware, folder)

    @staticmethod
    def settings_in(features: FeatureSettings) -> dict[str, Any]:
        """The parameters that it reads."""
        return {}

    @abstractmethod
    def __call__(self, picture: Image.Image) -> Regions: ...

    def extract(self, pictures: Sequence[Image.Image]) -> list[Regions]:
        """At most `batch_size`. A picture's regions must not depend on the others."""
        return [self(picture) for picture in pictures]

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write what it needs to load on a machine with no network."""


def load_extractor(kind: str, settings: FeatureSettings, folder: Path | None = None) -> Extractor:
    """The one that the parameters describe."""
    own = _class_of(kind)
    return own(own.settings_in(settings), choose_hardware(settings.precision), folder)


def load_saved_extractor(identity: ExtractorId, folder: Path, precision: str) -> Extractor:
    """The one that made a saved model's features."""
    extractor = _class_of(identity.kind).restored(identity, choose_hardware(precision), folder)
    if extractor.identity.unpinned() != identity.unpinned():
        raise InputError(
            f"the {identity.kind} extractor here is not the one that {folder.parent} was trained "
            "on; its weights may be damaged"
        )
    return extractor


def _class_of(kind: str) -> type[Extractor]:
    if kind not in SOURCES:
        raise InputError(f"this release has no extractor named {kind}; upgrade vqa-pipeline")
    SOURCES[kind].require_libraries()
    return resolve_name(f"{__package__}.{SOURCES[kind].extractor}")
