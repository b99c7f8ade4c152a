"""ImageNet networks from timm."""

import timm
from torch import nn

from vqa_pipeline.console import InputError


def load_imagenet(name: str, parameter: str) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=True).eval()
    except Exception as error:  # timm, the hub's client and its transport each have their own
        raise InputError(f"{parameter} is {name!r}, which timm cannot load: {error}") from None
