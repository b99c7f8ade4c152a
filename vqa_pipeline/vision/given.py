"""A picture as a caller gives it: a path, a file's bytes or a Pillow image."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from vqa_pipeline.console import PictureError
from vqa_pipeline.features.record import Regions, decode_record, encode_record
from vqa_pipeline.limits import MAX_PICTURE_BYTES
from vqa_pipeline.vision.pictures import decode_picture, upright_rgb

GivenPicture = str | os.PathLike[str] | bytes | Image.Image


def open_picture(picture: GivenPicture) -> Image.Image:
    with naming(picture):
        if isinstance(picture, Image.Image):
            return upright_rgb(picture.copy())
        return decode_picture(bytes_of(picture))


def as_stored(regions: Regions) -> Regions:
    """Rounded as in a store, so that a picture gets the result that it got in the pipeline."""
    return decode_record(encode_record(regions))


@contextmanager
def naming(picture: GivenPicture) -> Iterator[None]:
    try:
        yield
    except PictureError as error:
        name = "the picture" if isinstance(picture, bytes | Image.Image) else picture
        raise PictureError(f"{name} cannot be used: {error}") from None


def bytes_of(picture: str | os.PathLike[str] | bytes) -> bytes:
    if isinstance(picture, bytes):
        return picture
    try:
        with open(picture, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_PICTURE_BYTES:
                raise PictureError(f"it has more than {MAX_PICTURE_BYTES:,} bytes")
            return file.read()
    except OSError as error:
        raise PictureError(f"it cannot be opened ({error.strerror})") from None
