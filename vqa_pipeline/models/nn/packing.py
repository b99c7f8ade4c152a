"""The batch layout: only real words and regions are rows, and padding exists only in attention.

Two thirds of a padded VQA batch is padding, and nearly all the arithmetic is in layers that treat
rows one by one. So those layers get packed rows [R, ...]. Attention gets the batch as a few groups
of neighbouring questions, each padded to its own length: [G, L, ...].

R and L can be any sizes that are large enough. Spare rows are filler that reaches no output, so
batches can share a few static shapes. No step below depends on a tensor's values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class Packing(NamedTuple):
    masks: tuple[Tensor, ...]  # [G, L] bool for each group, true at real places
    row_of_place: Tensor  # [places of all groups], 0 at padding
    place_is_real: Tensor
    place_of_row: Tensor  # [R], 0 for filler
    row_is_real: Tensor

    @classmethod
    def of(cls, lengths: np.ndarray, rows: int, places: int | np.ndarray) -> "Packing":
        """`places` is L, for all or for each. Neighbours with the same L form a group."""
        places = np.broadcast_to(places, lengths.shape)
        groups = np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(places)) + 1)
        masks = [np.arange(places[group[0]]) < lengths[group, None] for group in groups]
        place_is_real = np.concatenate(masks, axis=None)
        real_places = np.flatnonzero(place_is_real)
        row_of_place = np.zeros(len(place_is_real), np.int64)
        row_of_place[real_places] = np.arange(len(real_places))
        place_of_row = np.pad(real_places, (0, rows - len(real_places)))
        indices = (row_of_place, place_is_real, place_of_row, np.arange(rows) < len(real_places))
        return cls(tuple(map(torch.from_numpy, masks)), *map(torch.from_numpy, indices))

    def pad(self, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        """[R, ...] -> each group's [G, L, ...] and mask. The padding holds arbitrary rows."""
        places = _Gather.apply(rows, self.row_of_place, self.place_of_row, self.row_is_real)
        sizes = [mask.numel() for mask in self.masks]
        groups = places.split(sizes) if len(sizes) > 1 else [places]
        return [(g.unflatten(0, m.shape), m) for g, m in zip(groups, self.masks, strict=True)]

    def pack(self, groups: Sequence[Tensor]) -> Tensor:
        """Each group's [G, L, ...] -> [R, ...]"""
        flat = [group.flatten(0, 1) for group in groups]
        places = torch.cat(flat) if len(flat) > 1 else flat[0]
        return _Gather.apply(places, self.place_of_row, self.row_of_place, self.place_is_real)

    def split(self, questions: Tensor) -> tuple[Tensor, ...]:
        """[B, ...] -> each group's [G, ...]"""
        return questions.split([len(mask) for mask in self.masks])

    def spread(self, questions: Tensor) -> Tensor:
        """[B, d] -> [R, d]: each row gets its question's vector."""
        groups = zip(self.split(questions), self.masks, strict=True)
        return self.pack([group[:, None].expand(*mask.shape, -1) for group, mask in groups])

    def as_one(self, rows: Tensor) -> Tensor:
        """[R, ...] -> [B, longest L, ...], which `mask` goes with."""
        return _join([group for group, _ in self.pad(rows)])

    @property
    def mask(self) -> Tensor:
        return _join(self.masks)

    @property
    def first_rows(self) -> Tensor:
        """[B]: each question's first row."""
        groups = zip(
            self.row_of_place.split([m.numel() for m in self.masks]), self.masks, strict=True
        )
        return torch.cat([rows.view(mask.shape)[:, 0] for rows, mask in groups])

    @property
    def is_first(self) -> Tensor:
        """[R]"""
        return torch.zeros_like(self.row_is_real).index_fill_(0, self.first_rows, True)


class Text(NamedTuple):
    rows: Tensor  # [R, width] from a pretrained encoder, or word ids [R]
    packing: Packing  # always one group


class Batch(NamedTuple):
    tokens: Tensor  # word ids [B, L of words], or a question encoder's states [B, L, width]
    words: Packing  # always one group
    features: Tensor  # [R of regions, feature width], of any floating type
    boxes: Tensor  # [R of regions, 4] x1, y1, x2, y2 as fractions of the picture's sides
    regions: Packing
    text: tuple[Text, ...] = ()  # one, for a model that reads a description or an encoded question


def _join(groups: Sequence[Tensor]) -> Tensor:
    if len(groups) == 1:
        return groups[0]
    longest = max(group.shape[1] for group in groups)
    ends = [(0, 0) * (group.dim() - 2) + (0, longest - group.shape[1]) for group in groups]
    return torch.cat(list(map(functional.pad, groups, ends)))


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
        factors = is_real.to(moved.dtype).view(-1, *[1] * (moved.dim() - 1))
        return moved.mul_(factors), None, None, None
