"""No features at all: the control that shows what a model can do from the question alone."""

import numpy as np
from PIL import Image

from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Regions
from vqa_pipeline.runtime.device import Hardware


class BlankExtractor:
    def __init__(self, hardware: Hardware) -> None:
        self.identity, self.hardware = ExtractorId("none", 1, None, {}), hardware
        self.object_names: list[str] = []
        self.attribute_names: list[str] = []

    def __call__(self, picture: Image.Image) -> Regions:
        return Regions(np.zeros((1, 1)), np.array([[0, 0, 1, 1]]), 1, 1)
