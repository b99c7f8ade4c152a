"""ImageNet networks from timm."""

from pathlib import Path

import timm
from torch import nn

from vqa_pipeline.console import InputError


def load_imagenet(name: str, parameter: str, saved: Path | None = None) -> nn.Module:
    """With the weights in `saved`, or else those that timm downloads."""
    try:
        return timm.create_model(name, pretrained=not saved, checkpoint_path=saved).eval()
    except Exception as error:  # timm, the hub's client and its transport each have their own
        raise InputError(f"{parameter} is {name!r}, which timm cannot load: {error}") from None
