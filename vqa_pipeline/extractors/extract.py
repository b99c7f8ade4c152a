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

from vqa_pipeline.datasets.image_index import Picture, read_in_turn
from vqa_pipeline.errors import PictureError
from vqa_pipeline.extractors.precision import Agreement
from vqa_pipeline.extractors.settings import FeatureSettings, require_detectron2
from vqa_pipeline.features import cache
from vqa_pipeline.features.cache import VERDICT_FILE, FeatureCache, cache_folder_of
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions, encode_record
from vqa_pipeline.io.files import read_json, write_json
from vqa_pipeline.io.hashing import hash_file, hash_of
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.progress import progress
from vqa_pipeline.runtime.device import Hardware, choose_hardware
from vqa_pipeline.runtime.distributed import Rank
from vqa_pipeline.runtime.threads import map_ahead

# The code that decides a record's values. Editing any of it extracts everything again.
DECIDING_MODULES = {
    "grid": ("vision.grid", "vision.cells", "vision.imagenet"),
    "trunk": ("vision.trunk", "vision.cells", "vision.imagenet"),
    "none": ("vision.blank",),
    "regions": (
        "vision.detector.regions",
        "vision.detector.network",
        "vision.detector.pooling",
        "vision.selection",
    ),
}
ALWAYS_DECIDING = ("vision.pictures", "vision.scans", "features.record")
GRID_FILE = "grid.safetensors"
PICTURES_CHECKED, PICTURES_AT_ONCE_ON_A_GPU = 4, 4


class Extractor(Protocol):
    identity: ExtractorId
    hardware: Hardware
    object_names: list[str]
    attribute_names: list[str]

    def __call__(self, picture: Image.Image) -> Regions: ...


def load_extractor(source: str, settings: FeatureSettings, detector: Path) -> Extractor:
    """A grid network's weights are those in `detector`, if an export has put them there."""
    hardware = choose_hardware(settings.precision)
    if source == "none":
        from vqa_pipeline.extractors.blank import BlankExtractor

        return BlankExtractor(hardware)
    if source == "grid":
        from vqa_pipeline.extractors.grid import GridExtractor

        saved = detector / GRID_FILE
        return GridExtractor(settings.grid, hardware, saved if saved.exists() else None)
    require_detectron2()
    from vqa_pipeline.extractors.faster_rcnn.regions import RegionExtractor

    return RegionExtractor(detector, settings, hardware)


def cache_name(identity: ExtractorId, precision: str) -> str:
    """Stands for an extractor's weights, the settings that it uses, and its code."""
    names = (*ALWAYS_DECIDING, *DECIDING_MODULES[identity.kind])
    code = [hash_file(str(import_module(f"vqa_pipeline.{name}").__file__)) for name in names]
    return hash_of([identity.unpinned(), precision, code])[:32]


def settle_precision(pool: FeatureCache, pictures: Sequence[Picture], extractor: Extractor) -> None:
    """Keep bfloat16 only if it agrees with float32 on the first pictures that a pool gets."""
    reduced, verdict = extractor.hardware, pool.folder / VERDICT_FILE
    exact = replace(reduced, dtype=torch.float32)
    if reduced == exact:
        return
    if not verdict.exists():
        # With nothing left to extract, the pool was filled by a machine that has only float32.
        is_full = all(picture.key in pool for picture in pictures)
        sample = [] if is_full else list(islice(_readable(pictures), PICTURES_CHECKED))
        if not sample:
            extractor.hardware = exact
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
    pool: FeatureCache, pictures: Sequence[Picture], extractor: Extractor, skip: bool
) -> dict[str, str]:
    """Extract the pictures that are new to the pool. Returns the faults, by key."""
    by_key = {picture.key: picture for picture in pictures}
    missing = sum(key not in pool for key in by_key)
    print(f"Extracting {missing:,} of {len(by_key):,} pictures on {extractor.hardware}")
    faults = {}
    ready: list[str] = []
    with progress(range(missing), "Extracting", "pictures") as bar:
        for members in pool.plan_shards(list(by_key)):
            new = [by_key[key] for key in members if key not in pool]
            for picture, fault in zip(new, extract_into(pool, new, extractor), strict=True):
                if fault:
                    faults[picture.key] = fault
                bar.update()
            # A faulty picture keeps its place until it has been mended, and a skipped one has none.
            # Either way the shards are the same after an interruption.
            if skip or all(key in pool for key in members):
                ready += [key for key in members if key in pool]
            if len(ready) >= cache.PICTURES_IN_SHARD:
                pool.flush(ready[: cache.PICTURES_IN_SHARD])
                del ready[: cache.PICTURES_IN_SHARD]
    pool.flush(ready)
    return faults


def extract_into(
    pool: FeatureCache, pictures: Sequence[Picture], extractor: Extractor
) -> Iterator[str | None]:
    """Add each picture to the pool, and yield what was wrong with it.

    With a GPU several are under way at once, so that decoding and writing do not leave it idle.
    """

    def extract(read: tuple[Picture, bytes | PictureError]) -> str | None:
        picture, data = read
        if isinstance(data, PictureError):
            return str(data)
        try:
            pool.add(picture.key, encode_record(extractor(decode_picture(data))))
        except PictureError as error:
            return str(error)
        return None

    threads = PICTURES_AT_ONCE_ON_A_GPU if extractor.hardware.on_gpu else 0
    return map_ahead(extract, read_in_turn(pictures), threads)


def extract_share(pictures: Sequence[Picture], extractor: Extractor, precision: str) -> None:
    """One rank's part. The process that launched it holds the pool, seals it and reports faults."""
    rank, pool = (
        Rank.current(),
        FeatureCache(cache_folder_of(cache_name(extractor.identity, precision))),
    )
    if precision == "auto":
        settle_precision(pool, pictures, extractor)
    distinct = list({picture.key: picture for picture in pictures}.values())
    own = [picture for picture in distinct[rank.index :: rank.count] if picture.key not in pool]
    title = f"Extracting in process {rank.index + 1} of {rank.count}"
    for _ in progress(extract_into(pool, own, extractor), title, "pictures", len(own)):
        pass
