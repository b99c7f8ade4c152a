"""What a picture looks like, in the few bytes by which near_copies.py knows its copies."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from PIL import Image

from vqa_pipeline.datasets.image_index import Picture
from vqa_pipeline.errors import PictureError
from vqa_pipeline.io.hashing import hash_code, remembered
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.near_copies import APPEARANCES, CELLS, HASH_SIDE

SIDE = 4 * HASH_SIDE  # what the hash reads
UNREADABLE = "unreadable"


def appearance_of(data: bytes) -> bytes:
    import imagehash

    picture = decode_picture(data, least_side=2 * SIDE)
    small = picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS, reducing_gap=3)
    cells = small.resize((CELLS, CELLS), Image.Resampling.BOX)
    return np.packbits(imagehash.phash(small, HASH_SIDE).hash).tobytes() + cells.tobytes()


def appearances_of(pictures: Sequence[Picture]) -> list[bytes | None]:
    """Each is decoded once for the workspace. None if it cannot be, which extraction reports."""

    def digest(index: int) -> str:
        try:
            return appearance_of(pictures[index].read()).hex()
        except PictureError:
            return UNREADABLE

    code = hash_code("datasets/appearance.py", "io/near_copies.py", "io/images.py", "io/scans.py")
    found = remembered([picture.key for picture in pictures], digest, "appearances", code)
    return [None if text == UNREADABLE else bytes.fromhex(text) for text in found]


def appearance_table(pictures: Sequence[Picture]) -> pa.Table:
    """By content alone, so that renaming a picture changes nothing here."""
    by_key = dict(zip((one.key for one in pictures), appearances_of(pictures), strict=True))
    return pa.table([list(by_key), list(by_key.values())], APPEARANCES).sort_by("key")
