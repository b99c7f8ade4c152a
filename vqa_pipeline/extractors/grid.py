"""Grid features: the cells of an ImageNet CNN's last feature map stand in for regions."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.nn import functional

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.extractors.cells import cells_as_regions, normalised_pixels
from vqa_pipeline.extractors.imagenet import load_imagenet
from vqa_pipeline.extractors.settings import FeatureSettings, GridSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.weights import hash_weights, write_weights
from vqa_pipeline.runtime.device import Hardware

GRID_FILE = "grid.safetensors"


class GridExtractor(Extractor):
    kind = "grid"

    def __init__(self, settings: dict[str, Any], hardware: Hardware, folder: Path | None = None):
        self.settings, self.hardware = GridSettings(**settings), hardware
        saved = folder / GRID_FILE if folder and (folder / GRID_FILE).exists() else None
        network, pinned = load_imagenet(self.settings.network, "features.grid.network", saved)
        in_use = settings | {"network": pinned}
        self.identity = ExtractorId(self.kind, self.algorithm, hash_weights(network), in_use)
        self.network = network.to(hardware.device, memory_format=torch.channels_last)
        self._require_feature_map()

    @staticmethod
    def settings_in(features: FeatureSettings) -> dict[str, Any]:
        return features.grid.model_dump(exclude_defaults=True)

    def save(self, folder: Path) -> None:
        write_weights(folder, self.network, GRID_FILE)

    @torch.inference_mode()
    def __call__(self, picture: Image.Image) -> Regions:
        size, cells = self.settings.size, self.settings.cells
        mean, deviation = (self.network.pretrained_cfg[name] for name in ("mean", "std"))
        pixels = normalised_pixels(picture, size, mean, deviation).to(self.hardware.device)
        with self.hardware.autocast():
            feature_map = self.network.forward_features(pixels)
            if self.settings.last_hidden:  # one region, the whole picture
                hidden = self.network.forward_head(feature_map, pre_logits=True)
                feature_map, cells = hidden[..., None, None], 1
        pooled = functional.adaptive_avg_pool2d(feature_map.float(), cells)  # [1, F, cells, cells]
        return cells_as_regions(pooled, picture.size)

    @torch.inference_mode()
    def _require_feature_map(self) -> None:
        size = self.settings.size
        blank = torch.zeros(1, 3, size, size, device=self.hardware.device)
        try:
            shape = self.network.forward_features(blank).shape
        except (AssertionError, RuntimeError):
            shape = ()
        if len(shape) != 4 or shape[1] != self.network.num_features:
            raise InputError(
                f"features.grid.network ({self.settings.network}) must be a CNN that gives a "
                f"feature map for a picture of {size} x {size}"
            )
