import io
import struct
import zlib
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from vqa_pipeline.datasets import image_files as picture_files
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.images import FORMATS, decode_picture, open_picture
from vqa_pipeline.io.resources import Input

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


def with_crc(chunk):
    return chunk + struct.pack(">I", zlib.crc32(chunk))


def claiming(side):
    data = saved(plain("L", 0), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + with_crc(header) + data[33:]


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


# Smooth, so that lossy formats keep it, and unlike itself under every turn.
ROWS, COLUMNS = np.mgrid[:48, :64]
COLOUR = np.uint8(np.stack([COLUMNS * 255 / 63, ROWS * 255 / 47, 2 * (ROWS + COLUMNS)], axis=2))
GREY = np.uint8((COLUMNS + 4 * ROWS) * 255 / 251)


def by_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def exif_of(orientation, *others):
    """Written by hand, since Pillow refuses the odd tags that cameras write."""
    tags = [(0x0112, 3, 1, struct.pack("<HH", orientation, 0)), *others]
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    header = struct.pack("<4sIH", b"II*\0", 8, len(tags))
    return b"Exif\0\0" + (header + entries).ljust(64, b"\0") + struct.pack("<ii", -1, 0)


ODD_TAGS = {
    "none": (),
    "resolution as text": [(0x011A, 2, 3, b"72\0\0")],
    "a bias of -1/0": [(0x9204, 10, 1, struct.pack("<I", 64))],
    "a tag that points outside": [(0x010F, 2, 99, struct.pack("<I", 9999))],
}


@pytest.mark.parametrize("odd", ODD_TAGS)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_every_orientation_is_opencvs_whatever_the_other_tags(kind, odd):
    for orientation in range(10):
        data = saved(Image.fromarray(COLOUR), kind, exif=exif_of(orientation, *ODD_TAGS[odd]))
        clean = saved(Image.fromarray(COLOUR), kind, exif=exif_of(orientation))
        np.testing.assert_allclose(decode_picture(data), by_opencv(clean), atol=3)
        given = open_picture(Image.open(io.BytesIO(data)))
        np.testing.assert_array_equal(open_picture(given), decode_picture(data))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_and_mode_is_opencvs(kind, mode):
    picture = Image.fromarray(COLOUR).convert(mode)
    data = saved(picture.convert("RGB") if (kind, mode) == ("JPEG", "P") else picture, kind)
    assert np.abs(np.int16(decode_picture(data)) - by_opencv(data)).mean() < 1


def test_an_exif_block_that_cannot_be_read_turns_nothing():
    data = saved(Image.fromarray(COLOUR), "PNG", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(decode_picture(data), COLOUR)


def test_large_png_metadata_is_no_damage_and_has_a_limit():
    def with_text(size):
        (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "x" * size, zip=True)
        return saved(Image.fromarray(COLOUR), "PNG", pnginfo=text, icc_profile=bytes(3 << 20))

    np.testing.assert_array_equal(decode_picture(with_text(3 << 20)), COLOUR)
    with pytest.raises(InputError, match="over 67,108,864 bytes of metadata"):
        decode_picture(with_text(65 << 20))


def deepened(twin, bits):
    """With noise in the bits that the 8-bit twin lacks."""
    noise = np.random.default_rng(0).integers(1 << (bits - 8), size=twin.shape)
    return (twin.astype(int) << (bits - 8)) + noise


def as_tiff(samples, **options):
    tifffile.imwrite(buffer := io.BytesIO(), samples, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("bits", range(8, 17))
@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_deep_png_gives_its_8_bit_twin(twin, bits):
    samples = deepened(twin, bits).astype(np.uint16)
    data = cv2.imencode(".png", samples[..., ::-1] if twin.ndim == 3 else samples)[1].tobytes()
    np.testing.assert_array_equal(decode_picture(data), Image.fromarray(twin).convert("RGB"))


@pytest.mark.parametrize("bits", range(8, 17))
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb"])
@pytest.mark.parametrize("kind", ["u2", "i2"])
def test_a_deep_tiff_gives_its_8_bit_twin(kind, photometric, bits):
    twin = COLOUR if photometric == "rgb" else GREY
    values = deepened(255 - twin if photometric == "miniswhite" else twin, bits)
    samples = (values - (1 << (bits - 1)) * (kind == "i2")).astype(kind)
    layouts = [{}, {"byteorder": ">"}, {"compression": "lzw", "tile": (16, 16)}, {"bigtiff": True}]
    files = [as_tiff(samples, photometric=photometric, **layout) for layout in layouts]
    if photometric == "rgb":
        files += [as_tiff(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")]
    for data in files:
        np.testing.assert_array_equal(decode_picture(data), Image.fromarray(twin).convert("RGB"))


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("kind", ["u1", "i1"])
def test_an_8_bit_tiff_may_be_signed_or_inverted(kind, photometric):
    values = np.int16(255 - GREY if photometric == "miniswhite" else GREY) - 128 * (kind == "i1")
    data = as_tiff(values.astype(kind), photometric=photometric)
    np.testing.assert_array_equal(decode_picture(data).getchannel(0), GREY)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_tiff_that_states_its_depth_stays_as_dark_as_it_is(bits):
    places = np.arange(bits)[::-1]
    packed = np.packbits(deepened(GREY // 4, bits)[..., None] >> places & 1).reshape(len(GREY), -1)
    with tifffile.TiffFile(buffer := io.BytesIO(as_tiff(packed)), mode="r+b") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(bits)
        file.pages[0].tags["ImageWidth"].overwrite(GREY.shape[1])
    np.testing.assert_array_equal(decode_picture(buffer.getvalue()).getchannel(0), GREY // 4)


def test_hounsfield_units_start_at_air():
    data = as_tiff((deepened(GREY, 12) - 1024).astype(np.int16))
    np.testing.assert_array_equal(decode_picture(data).getchannel(0), GREY)
    np.testing.assert_array_equal(open_picture(Image.open(io.BytesIO(data))).getchannel(0), GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_scan_is_turned_as_its_twin_is(orientation):
    expected = by_opencv(saved(Image.fromarray(COLOUR), "PNG", exif=exif_of(orientation)))
    deep, tag = deepened(COLOUR, 12).astype(np.uint16), [(0x0112, 3, 1, orientation, True)]
    png, exif = cv2.imencode(".png", deep[..., ::-1])[1].tobytes(), exif_of(orientation)[6:]
    png = png[:33] + struct.pack(">I", len(exif)) + with_crc(b"eXIf" + exif) + png[33:]
    for data in (png, as_tiff(deep, extratags=tag), as_tiff(COLOUR, extratags=tag)):
        np.testing.assert_array_equal(decode_picture(data), expected)


def test_a_deep_pictures_transparency_is_white():
    opacity = np.where(ROWS < 9, 0, 65535)
    samples = np.dstack([deepened(COLOUR, 12)[..., ::-1], opacity]).astype(np.uint16)
    found = decode_picture(cv2.imencode(".png", samples)[1].tobytes())
    np.testing.assert_array_equal(found, np.where(opacity[..., None], COLOUR, 255))


def test_files_of_one_name_are_found_by_absolute_paths_in_linear_work(tmp_path, monkeypatch):
    paths = [tmp_path / f"scans/case{n}/source.png" for n in range(300)]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.setattr(picture_files, "_folded", folded := Mock(wraps=picture_files._folded))
    pictures = picture_files.Pictures([Input("images", "scans")])
    for n, path in enumerate(paths):
        for name in (str(path), f"Case{n}/source"):
            assert pictures.find(name) == (0, f"case{n}/source.png")
    assert folded.call_count <= 4 * len(paths)
    assert pictures.find("ase1/source.png") is None
