"""Running an extractor over many pictures. No picture is extracted twice."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol

from PIL import Image

from vqa_pipeline.console import PictureError, progress
from vqa_pipeline.datasets.picture_list import Picture
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.record import Regions, encode_record
from vqa_pipeline.features.settings import FeatureSettings, require_detectron2
from vqa_pipeline.features.writer import ShardPool
from vqa_pipeline.hardware import Hardware, choose_hardware
from vqa_pipeline.hashes import hash_file, hash_of
from vqa_pipeline.vision.pictures import decode_picture

# The code that decides a record's values. Editing any of it extracts everything again.
DECIDING_MODULES = {
    "grid": ("vision.grid", "vision.imagenet"),
    "none": ("vision.blank",),
    "regions": ("vision.detector.regions", "vision.detector.network", "vision.selection"),
}
ALWAYS_DECIDING = ("vision.pictures", "features.record")


class PictureExtractor(Protocol):
    identity: Extractor
    hardware: Hardware
    object_names: list[str]
    attribute_names: list[str]

    def __call__(self, picture: Image.Image) -> Regions: ...


def load_extractor(source: str, settings: FeatureSettings, detector: Path) -> PictureExtractor:
    hardware = choose_hardware("float32")
    if source == "none":
        from vqa_pipeline.vision.blank import BlankExtractor

        return BlankExtractor(hardware)
    if source == "grid":
        from vqa_pipeline.vision.grid import GridExtractor

        return GridExtractor(settings.grid, hardware)
    require_detectron2()
    from vqa_pipeline.vision.detector.regions import RegionExtractor

    return RegionExtractor(detector, settings, hardware)


def pool_name(identity: Extractor) -> str:
    """Stands for an extractor's weights, the settings that it uses, and its code."""
    names = (*ALWAYS_DECIDING, *DECIDING_MODULES[identity.kind])
    code = [hash_file(str(import_module(f"vqa_pipeline.{name}").__file__)) for name in names]
    return hash_of([identity, code])[:32]


def extract_missing(
    pool: ShardPool, pictures: Sequence[Picture], extractor: PictureExtractor, skip: bool
) -> dict[str, str]:
    """Extract the pictures that are new to the pool. Returns the faults, by key."""
    by_key = {picture.key: picture for picture in pictures}
    missing = sum(key not in pool for key in by_key)
    print(f"Extracting {missing:,} of {len(by_key):,} pictures on {extractor.hardware}")
    faults = {}
    with progress(range(missing), "Extracting", "pictures") as bar:
        for members in pool.plan_shards(list(by_key)):
            for key in (key for key in members if key not in pool):
                try:
                    pool.add(key, encode_record(extractor(decode_picture(by_key[key].read()))))
                except PictureError as error:
                    faults[key] = str(error)
                bar.update()
            # Unless it is skipped, a faulty picture keeps its place until it has been mended.
            if skip or all(key in pool for key in members):
                pool.seal([key for key in members if key in pool])
    return faults
