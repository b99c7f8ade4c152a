"""The batch layout: only real words and regions are rows, and padding exists only in attention.

Two thirds of a padded VQA batch is padding, and nearly all the arithmetic is in layers that treat
rows one by one. So those layers get packed rows [R, ...] and attention gets [B, L, ...].

R and L can be any sizes that are large enough. Spare rows are filler that reaches no output, so
batches can share a few static shapes. No step below depends on a tensor's values.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Packing(NamedTuple):
    mask: Tensor  # [B, L] bool, true at real places
    row_of_place: Tensor  # [B * L], 0 at padding
    place_of_row: Tensor  # [R], 0 for filler
    row_is_real: Tensor  # [R] bool

    @classmethod
    def of(cls, lengths: np.ndarray, rows: int, places: int) -> "Packing":
        mask = np.arange(places) < lengths[:, None]
        real_places = np.flatnonzero(mask)
        row_of_place = np.zeros(mask.size, np.int64)
        row_of_place[real_places] = np.arange(len(real_places))
        place_of_row = np.pad(real_places, (0, rows - len(real_places)))
        row_is_real = np.arange(rows) < len(real_places)
        return cls(*map(torch.from_numpy, (mask, row_of_place, place_of_row, row_is_real)))

    def pad(self, rows: Tensor) -> Tensor:
        """[R, d] -> [B, L, d]. The padding holds arbitrary rows, which the caller must mask."""
        places = _Gather.apply(rows, self.row_of_place, self.place_of_row, self.row_is_real)
        return places.unflatten(0, self.mask.shape)

    def pack(self, padded: Tensor) -> Tensor:
        """[B, L, d] -> [R, d]"""
        places = padded.flatten(0, 1)
        return _Gather.apply(places, self.place_of_row, self.row_of_place, self.mask.flatten())


class Batch(NamedTuple):
    token_ids: Tensor  # [B, L of words]
    words: Packing
    features: Tensor  # [R of regions, feature width]
    boxes: Tensor  # [R of regions, 4] x1, y1, x2, y2 as fractions of the picture's sides
    regions: Packing


class _Gather(torch.autograd.Function):
    """Moving rows one to one. The backward pass is a gather too, with no atomic adds."""

    @staticmethod
    def forward(
        ctx: Any, source: Tensor, index: Tensor, inverse: Tensor, is_real: Tensor
    ) -> Tensor:
        ctx.save_for_backward(inverse, is_real)
        return source.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        inverse, is_real = ctx.saved_tensors
        moved = gradient.index_select(0, inverse)
        return moved.mul_(is_real[:, None].to(moved.dtype)), None, None, None
