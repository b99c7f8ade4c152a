"""What a picture looks like, in the few bytes by which copies.py knows its copies."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from PIL import Image

from vqa_pipeline.datasets.image_index import Picture
from vqa_pipeline.errors import PictureError
from vqa_pipeline.io import images as decoding
from vqa_pipeline.io import near_copies as copies
from vqa_pipeline.io import scans
from vqa_pipeline.io.hashing import hash_file, remembered

SIDE = 4 * copies.HASH_SIDE  # what the hash reads
UNREADABLE = "unreadable"


def appearance_of(data: bytes) -> bytes:
    import imagehash

    picture = decoding.decode_picture(data, least_side=2 * SIDE)
    small = picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS, reducing_gap=3)
    cells = small.resize((copies.CELLS, copies.CELLS), Image.Resampling.BOX)
    return np.packbits(imagehash.phash(small, copies.HASH_SIDE).hash).tobytes() + cells.tobytes()


def appearances_of(pictures: Sequence[Picture]) -> list[bytes | None]:
    """Each is decoded once for the workspace. None if it cannot be, which extraction reports."""

    def digest(index: int) -> str:
        try:
            return appearance_of(pictures[index].read()).hex()
        except PictureError:
            return UNREADABLE

    files = (__file__, copies.__file__, decoding.__file__, scans.__file__)
    code = "".join(hash_file(str(file)) for file in files)
    found = remembered([picture.key for picture in pictures], digest, "appearances", code)
    return [None if text == UNREADABLE else bytes.fromhex(text) for text in found]


def appearance_table(pictures: Sequence[Picture]) -> pa.Table:
    """By content alone, so that renaming a picture changes nothing here."""
    by_key = dict(zip((one.key for one in pictures), appearances_of(pictures), strict=True))
    return pa.table([list(by_key), list(by_key.values())], copies.APPEARANCES).sort_by("key")
