"""Grid features: the cells of an ImageNet CNN's last feature map stand in for regions."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch.nn import functional

from vqa_pipeline.console import InputError
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.record import Regions
from vqa_pipeline.features.settings import GridSettings
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.vision.imagenet import load_imagenet


class GridExtractor:
    def __init__(
        self, settings: GridSettings, hardware: Hardware, saved: Path | None = None
    ) -> None:
        self.settings, self.hardware = settings, hardware
        self.object_names: list[str] = []
        self.attribute_names: list[str] = []
        network: Any = load_imagenet(settings.network, "features.grid.network", saved)
        weights = hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()
        self.identity = Extractor("grid", 1, weights, settings.model_dump())
        self.mean, self.deviation = (
            255 * torch.tensor(network.pretrained_cfg[name], device=hardware.device)[:, None, None]
            for name in ("mean", "std")
        )
        self.network = network.to(hardware.device, memory_format=torch.channels_last)
        self._require_feature_map()

    @torch.inference_mode()
    def __call__(self, picture: Image.Image) -> Regions:
        size, cells = self.settings.size, self.settings.cells
        pixels = torch.from_numpy(np.array(picture.resize((size, size), Image.Resampling.BILINEAR)))
        pixels = pixels.to(self.hardware.device)[None].permute(0, 3, 1, 2)  # [1, 3, size, size]
        with self.hardware.autocast():
            feature_map = self.network.forward_features((pixels - self.mean) / self.deviation)
        pooled = functional.adaptive_avg_pool2d(feature_map.float(), cells)  # [1, F, cells, cells]
        xs, ys = (np.linspace(0, side, cells + 1) for side in picture.size)
        boxes = [(xs[x], ys[y], xs[x + 1], ys[y + 1]) for y in range(cells) for x in range(cells)]
        return Regions(pooled[0].flatten(1).T.cpu().numpy(), np.array(boxes), *picture.size)

    @torch.inference_mode()
    def _require_feature_map(self) -> None:
        size = self.settings.size
        try:
            shape = self.network.forward_features(self.mean.expand(1, 3, size, size)).shape
        except (AssertionError, RuntimeError):
            shape = ()
        if len(shape) != 4 or shape[1] != self.network.num_features:
            raise InputError(
                f"features.grid.network ({self.settings.network}) must be a CNN that gives a "
                f"feature map for a picture of {size} x {size}"
            )
