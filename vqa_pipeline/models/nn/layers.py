"""What the answering models have in common. Rows are packed (see packing.py)."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from vqa_pipeline.models.nn.inputs import Features
from vqa_pipeline.models.nn.kernels import Dropout, Linear, attend, linear
from vqa_pipeline.models.nn.packing import Batch, Packing
from vqa_pipeline.models.settings import ModelSettings, Sizes


class Network(nn.Module):
    """Gives logits [B, answers] for a Batch.

    A module named `embedding` has a row for each word, and one named `classifier` for each answer.
    Attention weights [G, L] that pass through `show_words` or `show_regions` reach the report.
    """

    has_static_shapes = True  # so that a GPU can capture its step

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        self.show_words, self.show_regions = nn.Identity(), nn.Identity()


class BoxGeometry(nn.Module):
    """Where a region lies, to add to its features. No paper's model is told."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = Linear(4, width)

    def forward(self, boxes: Tensor) -> Tensor:
        return self.linear(4 * (boxes - 0.5))  # about unit variance, like the features


class RegionFeatures(nn.Module):
    """[R, feature width] in the working type, with the boxes if model.box_geometry asks."""

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.features = Features(settings, sizes)
        self.boxes = BoxGeometry(sizes.feature_width) if settings.box_geometry else None

    def forward(self, batch: Batch) -> Tensor:
        features = self.features(batch)
        return features if self.boxes is None else features + self.boxes(batch.boxes)


class Mlp(nn.Module):
    """Linear, ReLU, dropout, linear."""

    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.hidden = Linear(inputs, hidden)
        self.dropout = Dropout(dropout)
        self.output = Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.dropout(self.hidden(x).relu_()))


class NormedLinear(nn.Linear):
    """Weight normalisation of the whole matrix: gain * W / |W|."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.gain = nn.Parameter(self.weight.detach().norm())

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.normed_weight(), self.bias)

    def normed_weight(self) -> Tensor:
        return self.weight * (self.gain / self.weight.norm())


def start_answers_unlikely(classifier: nn.Linear) -> None:
    """For a model that was published with a softmax, which this does not change.

    With a sigmoid, its bounded features would be spent on pushing every answer down from a half.
    """
    nn.init.constant_(classifier.bias, -math.log(classifier.out_features))


def last_state(states: Tensor, is_real: Tensor) -> Tensor:
    """[B, L, width] -> [B, width], at each sequence's last real place."""
    is_last = is_real & ~nn.functional.pad(is_real[:, 1:], (0, 1))
    return (is_last.to(states.dtype)[:, None] @ states).squeeze(1)


def attention_pool(
    scores: Tensor, rows: Tensor, packing: Packing, show: Callable[[Tensor], object] | None = None
) -> Tensor:
    """For each glimpse, sum_i softmax(scores)_i rows_i: [R, g] and [R, d] -> [B, g, d]"""
    pooled = []
    for (logits, mask), (values, _) in zip(packing.pad(scores), packing.pad(rows), strict=True):
        weights = logits.masked_fill(~mask[..., None], -torch.inf).softmax(1)  # [G, L, g]
        if show:
            show(weights.detach().mean(-1))
        pooled.append(weights.mT @ values)
    return torch.cat(pooled)


def mean_pool(rows: Tensor, packing: Packing) -> Tensor:
    """[R, d] -> [B, d]"""
    return attention_pool(rows.new_zeros(len(rows), 1), rows, packing).squeeze(1)


def attention(
    rows: Tensor,
    packing: Packing,
    heads: int,
    dropout: Dropout,
    onto: tuple[Tensor, Packing] | None = None,
    slots: tuple[Tensor, Tensor] | None = None,
    biases: Sequence[Tensor] = (),
) -> Tensor:
    """softmax(Q K^T / sqrt(d / h) + bias) V for each head, within each question: [R, N, d].

    `rows` is [Q ; K ; V], [R, 3d], and N is 1. Or it is Q, and `onto` has [K ; V] of N other
    sequences, [T, N, 2d]. `slots` are more keys and values, each [M, d], that every row may see.
    `biases` has [G, key, query, h] for each group.
    """
    if onto:
        ((others, is_other),) = onto[1].pad(onto[0])  # [B, L, N, 2d]
        sequences = list(zip(packing.split(others), packing.split(is_other), strict=True))
    attended = []
    for n, (group, mask) in enumerate(packing.pad(rows)):
        if onto:
            (query,), (keys_values, mask) = _split_heads(group, 1, heads), sequences[n]
            key, value = _split_heads(keys_values.transpose(1, 2), 2, heads)
        else:
            query, key, value = _split_heads(group, 3, heads)
            if slots:
                key, value = _with_slots(key, slots[0]), _with_slots(value, slots[1])
                mask = nn.functional.pad(mask, (0, len(slots[0])), value=True)
            key, value = key[:, :, None], value[:, :, None]
        bias = biases[n].movedim(-1, 1)[:, :, None] if biases else None
        attended.append(attend(query, key, value, mask, dropout, bias).transpose(1, 3).flatten(3))
    return packing.pack(attended)


def _split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[G, ..., L, parts * d] -> each part as [G, h, ..., L, d / h]"""
    return tuple(part.movedim(-2, 1) for part in x.unflatten(-1, (parts, heads, -1)).unbind(-3))


def _with_slots(x: Tensor, slots: Tensor) -> Tensor:
    (for_each_head,) = _split_heads(slots.to(x.dtype)[None], 1, x.shape[1])
    return torch.cat([x, for_each_head.expand(len(x), -1, -1, -1)], dim=2)
