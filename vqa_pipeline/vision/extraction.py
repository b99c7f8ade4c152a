"""Running an extractor over many pictures. No picture is extracted twice."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Protocol

import torch
from PIL import Image

from vqa_pipeline.console import PictureError, progress
from vqa_pipeline.datasets.picture_list import Picture
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.record import Regions, encode_record
from vqa_pipeline.features.settings import FeatureSettings, require_detectron2
from vqa_pipeline.features.writer import ShardPool
from vqa_pipeline.files import read_json, write_json
from vqa_pipeline.hardware import Hardware, choose_hardware
from vqa_pipeline.hashes import hash_file, hash_of
from vqa_pipeline.vision.pictures import decode_picture
from vqa_pipeline.vision.precision import Agreement

# The code that decides a record's values. Editing any of it extracts everything again.
DECIDING_MODULES = {
    "grid": ("vision.grid", "vision.imagenet"),
    "none": ("vision.blank",),
    "regions": (
        "vision.detector.regions",
        "vision.detector.network",
        "vision.detector.pooling",
        "vision.selection",
    ),
}
ALWAYS_DECIDING = ("vision.pictures", "features.record")
PICTURES_CHECKED = 4


class PictureExtractor(Protocol):
    identity: Extractor
    hardware: Hardware
    object_names: list[str]
    attribute_names: list[str]

    def __call__(self, picture: Image.Image) -> Regions: ...


def load_extractor(source: str, settings: FeatureSettings, detector: Path) -> PictureExtractor:
    hardware = choose_hardware(settings.precision)
    if source == "none":
        from vqa_pipeline.vision.blank import BlankExtractor

        return BlankExtractor(hardware)
    if source == "grid":
        from vqa_pipeline.vision.grid import GridExtractor

        return GridExtractor(settings.grid, hardware)
    require_detectron2()
    from vqa_pipeline.vision.detector.regions import RegionExtractor

    return RegionExtractor(detector, settings, hardware)


def pool_name(identity: Extractor, precision: str) -> str:
    """Stands for an extractor's weights, the settings that it uses, and its code."""
    names = (*ALWAYS_DECIDING, *DECIDING_MODULES[identity.kind])
    code = [hash_file(str(import_module(f"vqa_pipeline.{name}").__file__)) for name in names]
    return hash_of([identity, precision, code])[:32]


def settle_precision(
    pool: ShardPool, pictures: Sequence[Picture], extractor: PictureExtractor
) -> None:
    """Keep bfloat16 only if it agrees with float32 on the first pictures that a pool gets."""
    reduced, verdict = extractor.hardware, pool.folder / "keeps_bfloat16.json"
    exact = replace(reduced, dtype=torch.float32)
    if reduced == exact or all(picture.key in pool for picture in pictures):
        return
    if not verdict.exists():
        sample = list(islice(_readable(pictures), PICTURES_CHECKED))
        if not sample:
            return
        results = []
        for hardware in (exact, reduced):
            extractor.hardware = hardware
            results.append([extractor(picture) for picture in sample])
        agreement = Agreement.of(*results)
        print(f"bfloat16 against float32 on {len(sample)} pictures: {agreement}")
        write_json(verdict, agreement.is_close)
    if not read_json(verdict, bool):
        print("bfloat16 changes this extractor's features too much, so it runs in float32")
        extractor.hardware = exact


def _readable(pictures: Sequence[Picture]) -> Iterator[Image.Image]:
    for picture in pictures:
        with suppress(PictureError):  # extraction reports it
            yield decode_picture(picture.read())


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
