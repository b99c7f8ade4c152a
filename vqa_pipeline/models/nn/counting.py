"""The counting module of "Learning to Count Objects in Natural Images for Visual Question
Answering", which BAN uses too. The functions f_1 to f_8 are numbered as in the paper.

B is the batch size, and n the number of regions that are counted among.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

OBJECTS, PIECES = 10, 16


class Counting(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rises = nn.Parameter(torch.ones(8, PIECES))  # of each piece of each f

    def forward(self, logits: Tensor, boxes: Tensor, is_real: Tensor) -> Tensor:
        """Attention [B, L], boxes [B, L, 4] and their mask -> how sure each count is [B, n + 1]"""
        a, boxes = _most_attended(logits.float(), boxes, is_real)
        together = _outer(a)  # A [B, n, n]
        distance = 1 - _overlaps(boxes)  # D

        # Two boxes on one object lose the edge between them.
        edges = self.f(1, together) * self.f(2, distance)
        # Boxes are alike if they have the same weight and the same edges.
        rows = self.f(4, together) * self.f(5, distance)
        by_neighbour = self.f(3, 1 - _differences(rows)).unbind(1)
        alike = self.f(3, 1 - _differences(a))
        for factor in by_neighbour:  # the backward pass of prod would make a GPU wait
            alike = alike * factor
        copies = alike.sum(-1)  # 1 / s [B, n]

        loops = self.f(1, a * a) / copies
        count = ((edges / _outer(copies)).sum((1, 2)) + loops.sum(1) + 1e-20).sqrt()  # [B]
        counts = torch.arange(OBJECTS + 1, device=a.device)
        one_hot = (1 - (count.clamp(max=OBJECTS)[:, None] - counts).abs()).relu()

        sure_of_weights = (self.f(6, a) - 0.5).abs().mean(1)
        sure_of_boxes = (self.f(7, distance) - 0.5).abs().mean((1, 2))
        return one_hot * self.f(8, sure_of_weights + sure_of_boxes)[:, None]

    def f(self, number: int, x: Tensor) -> Tensor:
        """A rising, piecewise linear function with f(0) = 0 and f(1) = 1."""
        rises = self.rises[number - 1].abs()
        rises = rises / rises.sum()
        starts, place = rises.cumsum(0) - rises, PIECES * x
        piece = place.detach().long().clamp(0, PIECES - 1).flatten()
        start, rise = (table.index_select(0, piece).view_as(x) for table in (starts, rises))
        return start + (place - piece.view_as(x)) * rise


def _most_attended(logits: Tensor, boxes: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [B, n] and boxes [B, n, 4]. Missing regions count as empty boxes with no weight."""
    missing = max(0, OBJECTS - logits.shape[1])
    logits = functional.pad(
        logits.masked_fill(~is_real, -torch.inf), (0, missing), value=-torch.inf
    )
    boxes = functional.pad(boxes * is_real[..., None], (0, 0, 0, missing))
    top, chosen = logits.topk(OBJECTS)
    return top.sigmoid(), boxes.gather(1, chosen[..., None].expand(-1, -1, 4))


def _overlaps(boxes: Tensor) -> Tensor:
    """Intersection over union: [B, n, 4] -> [B, n, n]"""
    low, high = boxes[..., :2], boxes[..., 2:]
    sides = high[:, :, None].minimum(high[:, None]) - low[:, :, None].maximum(low[:, None])
    width, height = sides.clamp(min=0).unbind(-1)
    shared = width * height
    areas = shared.diagonal(dim1=1, dim2=2)
    return shared / (areas[:, :, None] + areas[:, None] - shared + 1e-12)


def _outer(x: Tensor) -> Tensor:
    return x[..., None] * x[..., None, :]


def _differences(x: Tensor) -> Tensor:
    return (x[..., None] - x[..., None, :]).abs()
