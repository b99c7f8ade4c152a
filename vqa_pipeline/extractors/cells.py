"""A CNN's square input, and the cells of its feature map as regions."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vqa_pipeline.features.record import Regions


def normalised_pixels(
    picture: Image.Image, size: int, mean: Sequence[float], deviation: Sequence[float]
) -> Tensor:
    """[1, 3, size, size], with the channels last in memory."""
    pixels = torch.from_numpy(np.array(picture.resize((size, size), Image.Resampling.BILINEAR)))
    centred = (pixels - 255 * torch.tensor(mean)) / (255 * torch.tensor(deviation))
    return centred[None].permute(0, 3, 1, 2)


def cells_as_regions(feature_map: Tensor, size: tuple[int, int]) -> Regions:
    """[1, F, cells, cells], of a picture with this width and height."""
    boxes = cell_boxes((0, 0, *size), feature_map.shape[-1])
    return Regions(feature_map[0].flatten(1).T.float().cpu().numpy(), np.array(boxes), *size)


def cell_boxes(box: Sequence[float], cells: int) -> list[tuple[float, float, float, float]]:
    """The box cut into cells x cells, row by row."""
    xs, ys = (np.linspace(box[axis], box[axis + 2], cells + 1) for axis in (0, 1))
    return [(xs[x], ys[y], xs[x + 1], ys[y + 1]) for y in range(cells) for x in range(cells)]
