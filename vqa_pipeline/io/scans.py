"""Pictures with more than 8 bits or with signed values, as scanners and microscopes write them.

Pillow refuses many of these, and of colour it keeps the high bytes alone.
"""

import io
import logging

import numpy as np
from PIL import Image, ImageOps

from vqa_pipeline.errors import PictureError
from vqa_pipeline.io.limits import MAX_PIXELS

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2  # TIFF's photometric interpretations
ORIENTATION = 274
NO_RANGE = "its 32-bit values have no fixed range; save it with 8 to 16 bits"

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it names no file


def decode_tiff_scan(data: bytes) -> tuple[Image.Image, object] | None:
    """The picture as it is stored, and its orientation. None for an ordinary TIFF."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        kind, bits = page.dtype, page.bitspersample
        if kind not in (np.uint16, np.int16, np.int8) or page.photometric > RGB:
            return None
        planes, depth, height, width, interleaved = page.shaped
        if depth * height * width * max(1, planes * interleaved / 4) > MAX_PIXELS:
            raise Image.DecompressionBombError
        samples = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        samples = np.moveaxis(samples, 0, 2).reshape(height, width, -1)
        colours, has_opacity = 3 if page.photometric == RGB else 1, any(page.extrasamples[:1])
        stated_bits = bits if 8 < bits < 16 else None
        picture = to_8_bits(samples[..., :colours], stated_bits)
        if page.photometric == WHITE_IS_ZERO:
            picture = ImageOps.invert(picture)
        if has_opacity:
            picture.putalpha(to_8_bits(samples[..., colours], stated_bits))
        return picture, page.tags.valueof(ORIENTATION)


def decode_deep_png(data: bytes) -> Image.Image:
    from imagecodecs import png_decode

    samples = np.atleast_3d(png_decode(data))
    colours = 3 if samples.shape[2] > 2 else 1
    picture = to_8_bits(samples[..., :colours])
    if samples.shape[2] > colours:
        picture.putalpha(to_8_bits(samples[..., colours]))
    return picture


def to_8_bits(samples: np.ndarray, stated_bits: int | None = None) -> Image.Image:
    """From [height, width], or with 1 or 3 colours last."""
    lowest, highest = int(samples.min()), int(samples.max())
    if max(highest, -lowest) >= 1 << 16:
        raise PictureError(NO_RANGE)
    # Signed values are raised by a power of two: 2,048 for 12 bits, 1,024 for Hounsfield units.
    offset = 1 << (-lowest - 1).bit_length() if lowest < 0 else 0
    values = samples.astype(np.int32) + offset if offset else samples
    # A file of 16 bits seldom says how many it uses, so that is what its brightest value needs.
    bits = max((highest + offset).bit_length(), stated_bits or 8)
    if 8 < bits < 16 and not stated_bits and _is_widened(values):
        bits = 16
    pixels = (values >> (bits - 8)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _is_widened(values: np.ndarray) -> bool:
    """Whether they are 8-bit values times 256 or 257."""
    return any(not (values % factor).any() for factor in (256, 257))
