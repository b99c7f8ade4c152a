"""The one way in which a picture's bytes become pixels."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps

from vqa_pipeline.console import PictureError

MAX_PIXELS = 170_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")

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
