"""The one way in which a picture's bytes become pixels."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from vqa_pipeline.console import PictureError
from vqa_pipeline.limits import MAX_PICTURE_BYTES

MAX_PIXELS = 170_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")

GivenPicture = str | os.PathLike[str] | bytes | Image.Image

# Pillow remarks on large pictures and odd metadata without naming the file.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decode_picture(data: bytes) -> Image.Image:
    """An upright 8-bit RGB picture. What was transparent is white."""
    try:
        picture = Image.open(io.BytesIO(data), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        picture.load()
        return upright_rgb(picture)
    except Image.DecompressionBombError:
        raise PictureError(f"it has more than {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise PictureError(f"it is not a picture in any of {', '.join(FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
        raise PictureError(f"it is damaged ({error})") from None


def open_picture(picture: GivenPicture) -> Image.Image:
    with naming(picture):
        if isinstance(picture, Image.Image):
            return upright_rgb(picture.copy())
        return decode_picture(bytes_of(picture))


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


def upright_rgb(picture: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode in ("I", "F"):
        raise PictureError("its 32-bit values have no fixed range; save it with 8 or 16 bits")
    if picture.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255, which would turn nearly everything white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
