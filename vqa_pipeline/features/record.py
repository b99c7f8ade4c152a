"""One picture's regions, and their bytes in the store. docs/formats.md gives the layout."""

import struct
from dataclasses import dataclass
from itertools import chain

import numpy as np

from vqa_pipeline.errors import PictureError

MAX_REGIONS, ROUNDING = 1024, 2e-4

# Regions, feature width, picture width, picture height, has objects, has attributes.
_HEADER = struct.Struct("<4I2?2x")


@dataclass(frozen=True)
class Labels:
    ids: np.ndarray  # [regions] int32, into the store's list of names
    scores: np.ndarray  # [regions] float32


@dataclass(frozen=True)
class Regions:
    features: np.ndarray  # [regions, feature width], float16 once stored
    boxes: np.ndarray  # [regions, 4] x1, y1, x2, y2 in the upright picture's pixels
    width: int  # 0 if the source gave no boxes
    height: int
    objects: Labels | None = None
    attributes: Labels | None = None


def encode_record(regions: Regions) -> bytes:
    with np.errstate(over="ignore"):
        features = regions.features.astype("<f2")
    if features.ndim != 2 or regions.boxes.shape != (len(features), 4) or not features.size:
        raise PictureError(f"its features are {features.shape} and its boxes {regions.boxes.shape}")
    if len(features) > MAX_REGIONS:
        raise PictureError(f"it has more than {MAX_REGIONS:,} regions")
    if not (0 <= regions.width < 2**32 and 0 <= regions.height < 2**32):
        raise PictureError(f"its size is {regions.width} x {regions.height}")
    if not (np.isfinite(features).all() and np.isfinite(regions.boxes).all()):
        raise PictureError("its features or boxes are not finite, or too large for float16")
    labelled = [labels is not None for labels in (regions.objects, regions.attributes)]
    header = _HEADER.pack(*features.shape, regions.width, regions.height, *labelled)
    arrays = [regions.boxes.astype("<f4")]
    for labels in (regions.objects, regions.attributes):
        if labels is not None:
            arrays += [labels.ids.astype("<i4"), labels.scores.astype("<f4")]
    return header + b"".join(array.tobytes() for array in (*arrays, features))


def decode_record(record: bytes | memoryview) -> Regions:
    """The arrays are read-only views of `record`."""
    count, feature_width, width, height, *labelled = _HEADER.unpack_from(record)
    offset = _HEADER.size

    def take(dtype: str, values: int) -> np.ndarray:
        nonlocal offset
        array = np.frombuffer(record, dtype, values, offset)
        offset += array.nbytes
        return array

    boxes = take("<f4", 4 * count).reshape(count, 4)
    objects, attributes = (
        Labels(take("<i4", count), take("<f4", count)) if present else None for present in labelled
    )
    features = take("<f2", count * feature_width).reshape(count, feature_width)
    return Regions(features, boxes, width, height, objects, attributes)


def as_stored(regions: Regions) -> Regions:
    """Rounded as in a store, so that a picture gets the result that it got in the pipeline."""
    return decode_record(encode_record(regions))


def is_same(one: Regions, other: Regions) -> bool:
    """To within float32's rounding, which is a third of what TF32 would change."""

    def arrays(regions: Regions) -> list[np.ndarray]:
        labels = [vars(some).values() for some in (regions.objects, regions.attributes) if some]
        sides = np.array([regions.width, regions.height])
        return [regions.features.astype("f4"), regions.boxes, sides, *chain(*labels)]

    ours, theirs = arrays(one), arrays(other)
    return [array.shape for array in ours] == [array.shape for array in theirs] and all(
        np.linalg.norm(a - b) <= ROUNDING * np.linalg.norm(a)
        for a, b in zip(ours, theirs, strict=True)
    )
