"""Grid features: the cells of an ImageNet CNN's last feature map stand in for regions."""

import hashlib
from pathlib import Path

import safetensors.torch
import torch
from PIL import Image
from torch.nn import functional

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.cells import cells_as_regions, normalised_pixels
from vqa_pipeline.extractors.imagenet import load_imagenet
from vqa_pipeline.extractors.settings import GridSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.runtime.device import Hardware


class GridExtractor:
    def __init__(
        self, settings: GridSettings, hardware: Hardware, saved: Path | None = None
    ) -> None:
        self.settings, self.hardware = settings, hardware
        self.object_names: list[str] = []
        self.attribute_names: list[str] = []
        network, pinned = load_imagenet(settings.network, "features.grid.network", saved)
        weights = hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()
        in_use = settings.model_dump(exclude_defaults=True) | {"network": pinned}
        self.identity = ExtractorId("grid", 1, weights, in_use)
        self.network = network.to(hardware.device, memory_format=torch.channels_last)
        self._require_feature_map()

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
