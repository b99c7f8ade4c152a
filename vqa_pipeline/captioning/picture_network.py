"""From a picture's cached map to its vector I: the top of VGG-16, with a CBAM block in each gap
between its last three convolutions. Equation numbers are those of the paper in mrnn.py.

P is the number of pictures and C of channels. Maps are [P, C, H, W], channels last in memory.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.extractors.vgg_stem import CACHED_LAYERS, PATCH_VALUES
from vqa_pipeline.models.nn.kernels import Linear, linear

REDUCTION, FEWEST_HIDDEN = 16, 16  # a handful of ReLUs could all start dead
SCRATCH_CHANNELS, SCRATCH_WIDTH = 64, 256


class Cbam(nn.Module):
    """Channel attention, then spatial attention.

    Each is twice the paper's sigmoid and starts at exactly 1, so a pretrained network is unchanged.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // REDUCTION, FEWEST_HIDDEN)
        self.hidden, self.channel = nn.Linear(channels, hidden), nn.Linear(hidden, channels)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)
        for tensor in (*self.channel.parameters(), *self.spatial.parameters()):
            nn.init.zeros_(tensor)

    def forward(self, f: Tensor) -> Tensor:
        # VGG's values reach the hundreds, which would saturate both gates within a few steps.
        scale = f.detach().amax((1, 2, 3), keepdim=True).clamp(min=1)
        pooled = torch.stack([f.mean((2, 3)), f.amax((2, 3))]) / scale.flatten(1)
        by_channel = self.channel(self.hidden(pooled).relu()).sum(0)  # eq. 7
        f = f * (2 * by_channel.sigmoid())[..., None, None]  # eq. 8
        pooled = torch.stack([f.mean(1), f.amax(1)], dim=1) / scale
        return f * (2 * self.spatial(pooled).sigmoid())  # eq. 9-10


class PictureNetwork(nn.Module):
    width: int

    def __init__(self, channels: int, cbam: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Cbam(channels) if cbam else nn.Identity() for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        """I [P, width]. A network that learns nothing may be handed its own earlier result."""
        return maps if maps.dim() == 2 else self.vector(self.last_map(maps))

    def last_map(self, maps: Tensor, with_cbam: bool = True) -> Tensor:
        f = self.convolve(0, maps)
        for n, block in enumerate(self.blocks, start=1):
            f = self.convolve(n, block(f) if with_cbam else f)
        return f

    def convolve(self, number: int, f: Tensor) -> Tensor:
        raise NotImplementedError

    def vector(self, last_map: Tensor) -> Tensor:
        raise NotImplementedError


class VggTop(PictureNetwork):
    """ImageNet's weights are frozen, and so are kept in `dtype` and out of the saved state."""

    width = 4096

    def __init__(self, vgg: Any, cbam: bool, dtype: torch.dtype) -> None:
        super().__init__(512, cbam)
        layers = {
            "conv1": vgg.features[CACHED_LAYERS],
            "conv2": vgg.features[CACHED_LAYERS + 2],
            "fc6": vgg.pre_logits.fc1,
            "fc7": vgg.pre_logits.fc2,
            "classes": vgg.head.fc,
        }
        for name, layer in layers.items():
            weight = layer.weight.detach().to(dtype)
            if name.startswith("conv"):
                weight = weight.contiguous(memory_format=torch.channels_last)
            self.register_buffer(f"{name}_weight", weight, persistent=False)
            self.register_buffer(f"{name}_bias", layer.bias.detach().to(dtype), persistent=False)

    def convolve(self, number: int, f: Tensor) -> Tensor:
        weight, bias = self._layer(f"conv{max(number, 1)}")
        f = f.to(weight.dtype)
        return functional.conv2d(f, weight, bias, padding=1).relu() if number else f  # 0 is cached

    def vector(self, last_map: Tensor) -> Tensor:
        x = functional.max_pool2d(last_map, 2).flatten(1)
        for weight, bias in map(self._layer, ("fc6", "fc7")):
            x = functional.linear(x, weight.flatten(1), bias).relu()
        return x

    def classes(self, vector: Tensor) -> Tensor:
        """ImageNet's logits [P, 1000]"""
        return linear(vector, *self._layer("classes"))

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.get_buffer(f"{name}_weight"), self.get_buffer(f"{name}_bias")


class ScratchNetwork(PictureNetwork):
    """The demo's: three narrow convolutions on patches of pixels, learned with the captioner."""

    width = SCRATCH_WIDTH

    def __init__(self, cbam: bool) -> None:
        super().__init__(SCRATCH_CHANNELS, cbam)
        c = SCRATCH_CHANNELS
        self.convolutions = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, c, 3, stride, 1), nn.BatchNorm2d(c), nn.ReLU())
            for inputs, stride in ((PATCH_VALUES, 2), (c, 1), (c, 1))
        )
        self.hidden = Linear(c, SCRATCH_WIDTH)

    def convolve(self, number: int, f: Tensor) -> Tensor:
        return self.convolutions[number](f if number else f.float())

    def vector(self, last_map: Tensor) -> Tensor:
        return self.hidden(last_map.amax((2, 3))).relu()
