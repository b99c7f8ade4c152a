"""ROIPool as a table look-up. torchvision's CPU kernel uses one thread and no vector instructions.

Each output bin is the maximum over a small window of the feature map, and all the proposals of a
picture use only a few sizes of window. So the map is max-pooled once for each size, and a bin is
one row of the result.
"""

import torch
from torch import Tensor


def pooling_table(feature_map: Tensor, boxes_in_cells: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """From [C, H, W] and [N, 4]: rows [windows, C], and the row of each bin [N, size, size]."""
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
