"""Filling a feature store with an extractor. No picture is extracted twice."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

from filelock import FileLock
from PIL import Image

from vqa_pipeline.console import InputError, progress, some_of
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.record import Regions
from vqa_pipeline.features.settings import FeatureSettings, require_detectron2
from vqa_pipeline.features.writer import ShardPool
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.hashes import hash_file, hash_of
from vqa_pipeline.vision.pictures import decode_picture
from vqa_pipeline.workspace import kept_work

# The code that decides a record's values. Editing any of it extracts everything again.
DECIDING_MODULES = {
    "grid": ("vision.grid", "vision.imagenet"),
    "regions": ("vision.detector.regions", "vision.detector.network", "vision.selection"),
}
ALWAYS_DECIDING = ("vision.pictures", "features.record")


class PictureExtractor(Protocol):
    identity: Extractor
    hardware: Hardware
    object_names: list[str]
    attribute_names: list[str]

    def __call__(self, picture: Image.Image) -> Regions: ...


@dataclass(frozen=True)
class Picture:
    image_id: str
    key: str
    name: str
    read: Callable[[], bytes]


def load_extractor(
    source: str, settings: FeatureSettings, detector: Path, hardware: Hardware
) -> PictureExtractor:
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


def fill_store(folder: Path, pictures: Sequence[Picture], extractor: PictureExtractor) -> str:
    """Write the store of `pictures`, extracting those that are new. Returns the pool's name."""
    name = pool_name(extractor.identity)
    pool_folder = kept_work() / "features" / name
    pool_folder.mkdir(parents=True, exist_ok=True)
    with FileLock(pool_folder / "lock"):
        pool = ShardPool(pool_folder)
        _extract_missing(pool, {picture.key: picture for picture in pictures}, extractor)
        keys = {picture.image_id: picture.key for picture in pictures}
        names = (extractor.object_names, extractor.attribute_names)
        pool.write_store(folder, keys, extractor.identity, *names)
    return name


def _extract_missing(
    pool: ShardPool, pictures: dict[str, Picture], extractor: PictureExtractor
) -> None:
    missing = sum(key not in pool for key in pictures)
    print(f"Extracting {missing:,} of {len(pictures):,} pictures on {extractor.hardware}")
    faults = []
    with progress(range(missing), "Extracting", "pictures") as bar:
        for members in pool.plan_shards(list(pictures)):
            for key in (key for key in members if key not in pool):
                try:
                    pool.add(key, extractor(decode_picture(pictures[key].read())))
                except InputError as error:
                    faults.append(f"{pictures[key].name}: {error}")
                bar.update()
            if all(key in pool for key in members):
                pool.seal(members)
    if faults:
        print(*faults[5:], sep="\n", file=sys.stderr)
        raise InputError(f"{len(faults):,} pictures cannot be used: {some_of(faults)}")
