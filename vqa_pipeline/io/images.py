"""The one way in which a picture's bytes become pixels."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin, features

from vqa_pipeline.errors import PictureError
from vqa_pipeline.io.limits import MAX_METADATA_BYTES, MAX_PICTURE_BYTES, MAX_PIXELS
from vqa_pipeline.io.scans import NO_RANGE, decode_deep_png, decode_tiff_scan, to_8_bits

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
TIFF_STARTS = tuple(TiffImagePlugin.PREFIXES)
PNG_DEPTH = 24  # the place of that byte in the file
# What makes a picture upright, for each EXIF orientation.
TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow remarks on large pictures and odd metadata without naming the file.
warnings.filterwarnings("ignore", module=r"PIL\.")
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = MAX_METADATA_BYTES
if not features.check("avif"):
    import_module("pillow_avif")


def decode_picture(data: bytes, least_side: int | None = None) -> Image.Image:
    """An upright 8-bit RGB picture. A JPEG is quicker if it may shrink as far as `least_side`."""
    try:
        if data.startswith(TIFF_STARTS) and (scan := decode_tiff_scan(data)):
            return _opaque_rgb(_turned(*scan))
        picture = Image.open(io.BytesIO(data), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if least_side:
            picture.draft(None, (least_side, least_side))
        picture.load()
        if picture.format == "PNG" and data[PNG_DEPTH] == 16:
            return _opaque_rgb(_turned(decode_deep_png(data), _orientation(picture)))
        return upright_rgb(picture)
    except Image.DecompressionBombError:
        raise PictureError(f"it has more than {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise PictureError(f"it is not a picture in any of {', '.join(FORMATS)}") from None
    except (PictureError, MemoryError):
        raise
    except Exception as error:  # damage can surface as nearly any error of these libraries
        if "MAX_TEXT" in str(error):
            raise PictureError(f"it has over {MAX_METADATA_BYTES:,} bytes of metadata") from None
        raise PictureError(f"it is damaged ({error})") from None


def kind_of(data: bytes) -> str:
    """Pictures of one kind are decoded in the same way. A scan's kind starts with `scan`."""
    try:
        is_deep_png = data.startswith(b"\x89PNG") and data[PNG_DEPTH] == 16
        if is_deep_png or (data.startswith(TIFF_STARTS) and decode_tiff_scan(data)):
            import imagecodecs

            samples = imagecodecs.imread(data)
            signs = data[:2], samples.dtype, samples.ndim, samples.min() < 0
            brightness = round(np.asarray(decode_picture(data)).mean() / 64)
            return f"scan {signs} {int(samples.max()).bit_length()} {brightness}"
        with Image.open(io.BytesIO(data), formats=FORMATS) as picture:
            sides = [side.bit_length() // 2 for side in picture.size]
            marks = sorted(picture.info.keys() & {"exif", "transparency", "icc_profile"})
            turn = "exif" in marks and _orientation(picture)
            return f"{picture.format} {picture.mode} {sides} {marks} {turn}"
    except Exception:  # extraction reports it
        return "damaged"


def upright_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode == "F":
        raise PictureError(NO_RANGE)
    pixels = to_8_bits(np.asarray(picture)) if picture.mode.startswith("I") else picture
    return _opaque_rgb(_turned(pixels, _orientation(picture)))


def _orientation(picture: Image.Image) -> object:
    try:
        return picture.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # viewers show a picture with unreadable EXIF as it is stored
        return None


def _turned(pixels: Image.Image, orientation: object) -> Image.Image:
    """Not by ImageOps.exif_transpose, which writes the EXIF again and fails on any odd tag."""
    if (turn := TURNS.get(orientation)) is None:
        return pixels
    pixels = pixels.transpose(turn)
    # Without the orientation, so that it is never turned twice.
    pixels.info = {key: value for key, value in pixels.info.items() if key == "transparency"}
    return pixels


def _opaque_rgb(picture: Image.Image) -> Image.Image:
    """What was transparent is white."""
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


ImageLike = str | os.PathLike[str] | bytes | Image.Image


def open_picture(picture: ImageLike) -> Image.Image:
    with naming(picture):
        if isinstance(picture, Image.Image):
            return upright_rgb(picture.copy())
        return decode_picture(bytes_of(picture))


@contextmanager
def naming(picture: ImageLike) -> Iterator[None]:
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
