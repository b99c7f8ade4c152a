"""Features of a pretrained vision encoder, such as SigLIP 2, DINOv2, CLIP or BLIP's tower."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.extractors.cells import cell_boxes
from vqa_pipeline.extractors.imagenet import hub_name
from vqa_pipeline.extractors.settings import ENCODER, FeatureSettings
from vqa_pipeline.extractors.towers import Tower, load_tower
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.hub import Pretrained, copy_model
from vqa_pipeline.io.paths import VISION_ENCODER_FOLDER
from vqa_pipeline.runtime.device import Hardware

PICTURES_AT_ONCE = {"cpu": 1, "cuda": 16}  # a CPU is as quick with one
MOST_ASPECT = 8  # a tower that crops would first enlarge a thin strip to gigabytes


class EncoderExtractor(Extractor):
    """The first region is the pooled embedding, and the others are the cells of a layer's map."""

    kind, has_pooled = "encoder", True

    def __init__(self, settings: dict[str, Any], hardware: Hardware, folder: Path | None = None):
        self._use(Pretrained.named(ENCODER, hub_name(settings["network"])), settings, hardware)

    @classmethod
    def restored(cls, identity: ExtractorId, hardware: Hardware, folder: Path) -> Self:
        extractor = cls.__new__(cls)
        extractor._use(identity.network_in(folder, ENCODER), identity.settings, hardware)
        return extractor

    def _use(self, model: Pretrained, settings: dict[str, Any], hardware: Hardware) -> None:
        self.model, self.settings, self.hardware = model, settings, hardware
        self.batch_size = PICTURES_AT_ONCE[hardware.device.type]
        self.has_text_tower, self._loading = model.has_text_tower, threading.Lock()
        in_use = settings | {"network": model.pinned}
        self.identity = ExtractorId(self.kind, self.algorithm, model.identity.sha256, in_use)

    @staticmethod
    def settings_in(features: FeatureSettings) -> dict[str, Any]:
        return features.encoder.model_dump()

    def save(self, folder: Path) -> None:
        copy_model(self.model, folder / VISION_ENCODER_FOLDER)

    def __call__(self, picture: Image.Image) -> Regions:
        return self.extract([picture])[0]

    @torch.inference_mode()
    def extract(self, pictures: Sequence[Image.Image]) -> list[Regions]:
        with self._loading:
            tower = self.tower
        pixels = [tower.pixels(_not_too_thin(one) if tower.crop else one) for one in pictures]
        # Kernels round by their shapes, so every batch is filled up to the same size.
        batch = torch.stack(pixels + pixels[:1] * (self.batch_size - len(pixels)))
        with self.hardware.autocast():
            outputs = tower(batch.to(self.hardware.device), self.settings["layer"])
        whole, grid = self._rows(*(output.float() for output in outputs))
        rows = torch.cat([whole, grid.flatten(2).mT], dim=1).cpu().numpy()
        regions = []
        for picture, features in zip(pictures, rows, strict=False):
            seen = _part_seen(picture.size, tower.crop)
            boxes = np.array([seen] * whole.shape[1] + cell_boxes(seen, grid.shape[-1]))
            regions.append(Regions(features, boxes, *picture.size))
        return regions

    def _rows(self, pooled: Tensor, leading: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        """Those for the whole picture [B, n, F], and the map [B, F, cells, cells]."""
        grid = functional.adaptive_avg_pool2d(grid, self.settings["cells"])
        spare = grid.shape[1] - pooled.shape[1]  # the narrower of the two is filled up with zeros
        pooled = functional.pad(pooled, (0, max(spare, 0)))
        return pooled[:, None], functional.pad(grid, (0, 0, 0, 0, 0, max(-spare, 0)))

    @cached_property
    def tower(self) -> Tower:
        """Not loaded by a run that finds every picture in the cache."""
        size, layer, device = self.settings["size"], self.settings["layer"], self.hardware.device
        tower = load_tower(self.model, size, device)
        try:
            shapes = {tower.pixels(Image.new("RGB", (side, 64))).shape for side in (64, 96)}
            if len(shapes) > 1:
                raise ValueError("its own preprocessing keeps a picture's shape, so give a size")
            shape = shapes.pop()
            ramp = torch.linspace(-1, 1, shape.numel(), device=device).view(1, *shape)
            with self.hardware.autocast():
                if not torch.equal(tower(ramp, layer)[2], tower(ramp, layer)[2]):
                    raise ValueError("it draws random numbers, as a masked autoencoder does")
        except (AssertionError, AttributeError, IndexError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{self.model} gives no layer {layer} at size {size}: {error}"
            ) from None
        return tower


class TokenExtractor(EncoderExtractor):
    """Every output token of a question encoder's own vision tower, for its text encoder to read."""

    kind, has_pooled = "tokens", False

    def __init__(self, model: Pretrained, size: int | None, hardware: Hardware) -> None:
        self._use(model, {"layer": -1, "size": size}, hardware)

    def _rows(self, pooled: Tensor, leading: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        return leading, grid


def _part_seen(size: tuple[int, int], crop: float | None) -> tuple[float, float, float, float]:
    (width, height), half = size, (crop or 0) * min(size) / 2
    if not crop:
        return 0, 0, width, height
    return width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half


def _not_too_thin(picture: Image.Image) -> Image.Image:
    left, top = (max(0, side - MOST_ASPECT * min(picture.size)) // 2 for side in picture.size)
    return picture.crop((left, top, picture.width - left, picture.height - top))
