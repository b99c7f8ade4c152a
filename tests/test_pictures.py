import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from vqa_pipeline.console import InputError
from vqa_pipeline.vision.pictures import decode_picture

ORANGE = (250, 120, 10)


def saved(picture, kind, **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def plain(mode, colour):
    return Image.new(mode, (8, 4), colour)


@pytest.mark.parametrize(
    ("data", "rgb"),
    [
        (saved(plain("RGB", ORANGE), "JPEG", quality=99), ORANGE),
        (saved(plain("RGB", ORANGE), "WEBP", lossless=True), ORANGE),
        (saved(plain("RGB", ORANGE), "TIFF"), ORANGE),
        (saved(plain("RGB", ORANGE).quantize(), "PNG"), ORANGE),
        (saved(plain("CMYK", (5, 135, 245, 0)), "JPEG", quality=99), ORANGE),
        (saved(plain("L", 77), "JPEG"), (77, 77, 77)),
        (saved(plain("1", 1), "PNG"), (255, 255, 255)),
        (saved(plain("I;16", 77 * 257), "PNG"), (77, 77, 77)),
        (saved(plain("I;16B", 77 * 257), "TIFF"), (77, 77, 77)),
        (saved(plain("RGBA", (0, 0, 255, 0)), "PNG"), (255, 255, 255)),
        (saved(plain("LA", (0, 128)), "PNG"), (127, 127, 127)),
        (saved(plain("P", 0), "GIF", transparency=0), (255, 255, 255)),
    ],
    ids=range(12),
)
def test_every_kind_of_picture_becomes_8_bit_rgb(data, rgb):
    np.testing.assert_allclose(decode_picture(data), np.full((4, 8, 3), rgb), atol=2)


def test_a_rotated_photograph_comes_out_upright():
    upright = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(2, 4, 3))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    data = saved(upright.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    np.testing.assert_array_equal(decode_picture(data), upright)


def claiming(side):
    data = saved(plain("L", 0), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a picture"),
        (b"<html>", "not a picture"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:900], "damaged"),
        (saved(plain("F", 0.5), "TIFF"), "32-bit"),
        (claiming(13_100), "more than 170,000,000 pixels"),
        (claiming(100_000), "more than 170,000,000 pixels"),
    ],
    ids=range(6),
)
def test_what_cannot_be_decoded_says_why(data, message):
    with pytest.raises(InputError, match=message):
        decode_picture(data)
