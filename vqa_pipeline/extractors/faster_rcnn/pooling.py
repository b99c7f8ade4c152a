"""ROIPool and ROIAlign as table look-ups, for the CPU.

torchvision's CPU kernels use one thread and no vector instructions.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def pooling_table(feature_map: Tensor, boxes_in_cells: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """From [C, H, W] and [N, 4]: rows [windows, C], and the row of each bin [N, size, size].

    A bin of ROIPool is the maximum over a small window, and a picture's proposals use only a few
    sizes of window. So the map is max-pooled once for each size, and a bin is a row of the result.
    """
    channels, height, width = feature_map.shape
    corners = (boxes_in_cells.double() + 0.5).floor().long()  # halves round up, as in C
    top, rows = _bins(corners[:, 1], corners[:, 3], size, height)
    left, columns = _bins(corners[:, 0], corners[:, 2], size, width)

    tables = [feature_map.new_zeros(1, channels)]  # for a bin that lies outside the map
    starts = torch.zeros(int(rows.max()) + 1, int(columns.max()) + 1, dtype=torch.int64)
    tall = feature_map.permute(1, 2, 0).contiguous()
    for window_rows in range(1, starts.shape[0]):
        window = tall
        for window_columns in range(1, starts.shape[1]):
            starts[window_rows, window_columns] = sum(map(len, tables))
            tables.append(window.reshape(-1, channels))
            window = torch.maximum(window[:, :-1], window[:, 1:])
        tall = torch.maximum(tall[:-1], tall[1:])

    top, rows, left, columns = top[..., None], rows[..., None], left[:, None], columns[:, None]
    index = starts[rows, columns] + top * (width - columns + 1) + left
    return torch.cat(tables), index * (rows * columns > 0)


def _bins(first: Tensor, last: Tensor, size: int, limit: int) -> tuple[Tensor, Tensor]:
    """Along one axis, where each bin starts and how many cells it spans: twice [N, size]."""
    step = (last - first + 1).clamp(min=1).float() / size  # float32, to round as torchvision does
    edges = torch.arange(size + 1) * step[:, None]
    start = (edges[:, :-1].floor().long() + first[:, None]).clamp(0, limit)
    end = (edges[:, 1:].ceil().long() + first[:, None]).clamp(0, limit)
    return start, end - start


class RoiAlign(nn.Module):
    """Stands in for detectron2's ROIAlign layer, and leaves a GPU's work to it."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, feature_maps: Tensor, rois: Tensor) -> Tensor:
        """`rois` [N, 5] holds each box's picture and its corners in pixels."""
        stock = self.stock
        if not (feature_maps.is_cpu and stock.aligned and len(rois)):
            return stock(feature_maps, rois)
        in_cells = rois[:, 1:] * stock.spatial_scale - 0.5  # from the first cell's centre
        size, samples = stock.output_size[0], stock.sampling_ratio
        return roi_align(feature_maps, in_cells, rois[:, 0].long(), size, samples)


def roi_align(
    feature_maps: Tensor, boxes_in_cells: Tensor, map_of_box: Tensor, size: int, samples: int
) -> Tensor:
    """[B, C, H, W], [N, 4] and [N] -> [N, C, size, size], channels last.

    A bin is a weighted sum of a few cells, and the weights are a product of one for each axis.
    `samples` is how many points a bin averages along an axis; 0 is one for each cell.
    """
    _, channels, height, width = feature_maps.shape
    rows, down = _weights(boxes_in_cells[:, 1], boxes_in_cells[:, 3], size, height, samples)
    columns, across = _weights(boxes_in_cells[:, 0], boxes_in_cells[:, 2], size, width, samples)
    rows = rows + height * map_of_box[:, None, None]
    cells = width * rows[:, :, None, :, None] + columns[:, None, :, None]  # [N, size, size, K, K]
    weights = down[:, :, None, :, None] * across[:, None, :, None]
    used = (weights > 0).flatten(3)
    counts = used.sum(-1).flatten()
    bins = functional.embedding_bag(
        cells.flatten(3)[used],
        feature_maps.permute(0, 2, 3, 1).reshape(-1, channels),
        counts.cumsum(0) - counts,
        mode="sum",
        per_sample_weights=weights.flatten(3)[used],
    )
    return bins.view(-1, size, size, channels).permute(0, 3, 1, 2)


def _weights(
    first: Tensor, last: Tensor, size: int, limit: int, samples: int
) -> tuple[Tensor, Tensor]:
    """Along one axis, the K cells from each bin's first, and their weights: twice [N, size, K]."""
    step = ((last - first) / size)[:, None, None]
    counts = torch.full_like(step, samples) if samples else step.ceil()
    numbers = torch.arange(max(1, int(counts.max())))
    starts = first[:, None, None] + torch.arange(size)[:, None] * step
    points = starts + (numbers + 0.5) * step / counts.clamp(min=1)  # [N, size, samples]
    shares = ((numbers < counts) & (points >= -1) & (points <= limit)) / counts.clamp(min=1)
    points = points.clamp(0, limit - 1)
    cells = points[..., :1].long() + torch.arange(int(step.max().ceil()) + 2)
    nearness = (1 - (points[..., None] - cells[:, :, None]).abs()).clamp(min=0)
    return cells, (shares[..., None] * nearness).sum(2)
