"""Pictures with the regions that a model attended to."""

import base64
import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vqa_pipeline.evaluation.answerer import WeightedRegion

DIMMEST, OUTLINED, LEAST_OUTLINED_WEIGHT = 0.55, 3, 0.05
ACCENT, BLANK = "#ffb000", "#cfd6e0"


def fit(picture: Image.Image, side: int) -> Image.Image:
    return picture.resize(_fitted(picture.size, side), Image.Resampling.LANCZOS)


def draw_attention(
    picture: Image.Image | None, size: tuple[int, int], regions: Sequence[WeightedRegion], side: int
) -> Image.Image:
    """Bright where attention is, with its first regions outlined. With no picture, boxes alone."""
    fitted = _fitted(size, side)
    canvas = fit(picture, side) if picture else Image.new("RGB", fitted, BLANK)
    if not regions:
        return canvas
    boxes = np.array([region.box for region in regions]) * np.tile(np.divide(fitted, size), 2)
    boxes = np.sort(boxes.clip(0, np.tile(fitted, 2) - 1).reshape(-1, 2, 2), axis=1).astype(int)
    heat = np.zeros(fitted[::-1], np.float32)
    for region, ((left, top), (right, bottom)) in zip(regions, boxes, strict=True):
        heat[top : bottom + 1, left : right + 1] += region.weight
    light = DIMMEST + (1 - DIMMEST) * cv2.GaussianBlur(heat / heat.max(), (0, 0), side / 150)
    canvas = Image.fromarray((np.asarray(canvas) * light[..., None]).round().astype(np.uint8))

    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(max(12, side // 22))
    labelled = np.zeros(heat.shape, bool)
    for n, region in enumerate(regions[:OUTLINED]):
        if n and region.weight < LEAST_OUTLINED_WEIGHT:
            break
        (left, top), (right, bottom) = boxes[n].tolist()
        text = " ".join(["", f"{region.weight:.0%}", *(region.label or "").split(), ""])
        width, height = int(pen.textlength(text, font)), int(pen.textbbox((0, 0), "p", font)[3]) + 2
        x, y = max(0, min(left, fitted[0] - width)), max(0, top - height)
        if not (place := labelled[y : y + height, x : x + width]).any():
            place[:] = True
            pen.rectangle((left, top, right, bottom), outline=ACCENT, width=max(2, side // 200))
            pen.rectangle((x, y, x + width, y + height), fill=ACCENT)
            pen.text((x, y), text, "black", font)
    return canvas


def draw_heat(picture: Image.Image, heat: np.ndarray, side: int) -> Image.Image:
    """A map of values from 0 up, such as Grad-CAM's, from blue to red over the picture."""
    canvas = fit(picture, side)
    levels = cv2.resize(heat / max(heat.max(), 1e-12), canvas.size, interpolation=cv2.INTER_CUBIC)
    bgr = cv2.applyColorMap((255 * levels.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_JET)
    return Image.blend(canvas, Image.fromarray(bgr[..., ::-1]), 0.45)


def data_address(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    width, height = (max(1, round(side * length / max(size))) for length in size)
    return width, height
