"""The frozen start of the captioner's picture network, whose result is cached in a store.

For VGG-16 that is everything up to the first 14 x 14 x 512 convolution. The demo's network learns
all of its layers, so its stem only cuts the pixels into patches.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from vqa_pipeline.extractors.cells import cells_as_regions, normalised_pixels
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.runtime.device import Hardware, choose_hardware

CACHED_LAYERS = 26  # of timm's `features`: conv5_1 and its ReLU are the last
VGG_SIZE, SCRATCH_SIZE, PATCH = 224, 96, 4
PATCH_VALUES = 3 * PATCH**2


class VggStem:
    def __init__(self, network: str, hardware: Hardware, saved: Path | None = None) -> None:
        self.hardware, weights = hardware, None
        self.object_names: list[str] = []
        self.attribute_names: list[str] = []
        self.vgg: Any = None
        if network != "scratch":
            from vqa_pipeline.extractors.imagenet import load_imagenet

            self.vgg, network = load_imagenet(network, "captioner.picture.network", saved)
            digest = hashlib.sha256()
            for tensor in self.vgg.state_dict().values():
                digest.update(np.ascontiguousarray(tensor).data)
            weights, self.layers = digest.hexdigest(), self.vgg.features[:CACHED_LAYERS]
            self.layers.to(hardware.device, memory_format=torch.channels_last)
        self.identity = ExtractorId("trunk", 1, weights, {"network": network})

    @classmethod
    def as_before(cls, network: str, precision: str, saved: Path | None = None) -> Self:
        """In the precision that made a store, where this machine runs that well."""
        hardware = choose_hardware()
        if hardware.precision != precision:
            hardware = replace(hardware, dtype=torch.float32)
        return cls(network, hardware, saved)

    @torch.inference_mode()
    def __call__(self, picture: Image.Image) -> Regions:
        if not self.vgg:
            pixels = normalised_pixels(picture, SCRATCH_SIZE, (0.5,) * 3, (0.25,) * 3)
            return cells_as_regions(functional.pixel_unshuffle(pixels, PATCH), picture.size)
        mean, deviation = (self.vgg.pretrained_cfg[name] for name in ("mean", "std"))
        pixels = normalised_pixels(picture, VGG_SIZE, mean, deviation).to(self.hardware.device)
        with self.hardware.autocast():
            return cells_as_regions(self.layers(pixels), picture.size)
