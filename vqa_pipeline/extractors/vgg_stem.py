"""The frozen start of the captioner's picture network, whose result is cached in a store.

For VGG-16 that is everything up to the first 14 x 14 x 512 convolution. The demo's network learns
all of its layers, so its stem only cuts the pixels into patches.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.extractors.cells import cells_as_regions, normalised_pixels
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.runtime.device import Hardware

CACHED_LAYERS = 26  # of timm's `features`: conv5_1 and its ReLU are the last
VGG_SIZE, SCRATCH_SIZE, PATCH = 224, 96, 4
PATCH_VALUES = 3 * PATCH**2


class VggStem(Extractor):
    kind = "trunk"

    def __init__(self, network: str, hardware: Hardware, saved: Path | None = None) -> None:
        self.hardware, weights = hardware, None
        self.vgg: Any = None
        if network != "scratch":
            from vqa_pipeline.extractors.imagenet import load_imagenet

            self.vgg, network = load_imagenet(network, "captioner.picture.network", saved)
            digest = hashlib.sha256()  # of the bare values, as saved captioners record it
            for tensor in self.vgg.state_dict().values():
                digest.update(np.ascontiguousarray(tensor).data)
            weights, self.layers = digest.hexdigest(), self.vgg.features[:CACHED_LAYERS]
            self.layers.to(hardware.device, memory_format=torch.channels_last)
        self.identity = ExtractorId(self.kind, self.algorithm, weights, {"network": network})

    @torch.inference_mode()
    def __call__(self, picture: Image.Image) -> Regions:
        if not self.vgg:
            pixels = normalised_pixels(picture, SCRATCH_SIZE, (0.5,) * 3, (0.25,) * 3)
            return cells_as_regions(functional.pixel_unshuffle(pixels, PATCH), picture.size)
        mean, deviation = (self.vgg.pretrained_cfg[name] for name in ("mean", "std"))
        pixels = normalised_pixels(picture, VGG_SIZE, mean, deviation).to(self.hardware.device)
        with self.hardware.autocast():
            return cells_as_regions(self.layers(pixels), picture.size)
