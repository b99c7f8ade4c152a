"""Grad-CAM on the last convolution's map, as in "Grad-CAM: Visual Explanations from Deep Networks
via Gradient-based Localization". Each function takes one picture's cached map [1, C, H, W]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from timm.data import ImageNetInfo
from torch import Tensor

from vqa_pipeline.captioning.mrnn import BOUNDARY, MultimodalRnn
from vqa_pipeline.captioning.picture_network import VggTop


@dataclass(frozen=True)
class ClassHeat:
    name: str
    score: float  # after the softmax
    heat: np.ndarray


def grad_cam(last_maps: Tensor, logits: Callable[[Tensor], Tensor]) -> np.ndarray:
    """[P, C, H, W] -> [P, H, W], for a function that gives each map one logit."""
    last_maps = last_maps.detach().requires_grad_()
    with torch.enable_grad():
        (gradient,) = torch.autograd.grad(logits(last_maps).sum(), last_maps)
    return (gradient.mean((2, 3), keepdim=True) * last_maps).sum(1).relu().numpy(force=True)


@torch.no_grad()
def class_heats(network: VggTop, picture: Tensor) -> tuple[ClassHeat, ClassHeat]:
    """Without CBAM and with it, for the class that ImageNet's own VGG-16 finds likeliest."""
    last_maps = torch.cat([network.last_map(picture, with_cbam) for with_cbam in (False, True)])
    scores = network.classes(network.vector(last_maps)).softmax(1)
    label = int(scores[0].argmax())
    heats = grad_cam(last_maps, lambda maps: network.classes(network.vector(maps))[:, label])
    name = ImageNetInfo().index_to_description(label).split(",")[0]
    without, with_it = (ClassHeat(name, float(scores[n, label]), heats[n]) for n in range(2))
    return without, with_it


@torch.no_grad()
def word_heats(network: MultimodalRnn, picture: Tensor, caption: Sequence[int]) -> np.ndarray:
    """[words, H, W]. Each word gets a copy of the map, so one backward pass serves all."""
    words = torch.tensor([[BOUNDARY, *caption]], device=picture.device)
    w, h = (rows[0] for rows in network.read(words[:, :-1]))

    def logits(maps: Tensor) -> Tensor:
        seen = network.from_picture(network.picture.vector(maps))
        return network.predict(w, h, seen).gather(1, words[0, 1:, None])

    return grad_cam(network.picture.last_map(picture).repeat(len(caption), 1, 1, 1), logits)
