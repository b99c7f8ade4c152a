"""No features at all: the control that shows what a model can do from the question alone."""

import numpy as np
from PIL import Image

from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.features.record import Regions


class BlankExtractor(Extractor):
    kind = "none"

    def __call__(self, picture: Image.Image) -> Regions:
        return Regions(np.zeros((1, 1)), np.array([[0, 0, 1, 1]]), 1, 1)
