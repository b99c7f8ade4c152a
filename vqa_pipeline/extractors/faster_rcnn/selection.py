"""Choosing regions as "Bottom-Up and Top-Down Attention for Image Captioning and VQA" does.

N is the number of proposals and C the number of classes, without background. All the work stays on
the device that the scores are on.
"""

import torch
from torch import Tensor

PAIRS_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 24}  # N x N for each class that NMS runs on


def select_regions(
    boxes_xyxy: Tensor,  # [N, 4]
    scores: Tensor,  # [N, C]
    *,
    min_regions: int,
    max_regions: int,
    min_confidence: float,
    nms_overlap: float,
) -> Tensor:
    """The indices of the proposals to keep.

    NMS runs within each class, and a box's confidence is its best score among the classes in which
    it survives. Confident boxes are kept in proposal order; if they are too few or too many, the
    most confident are taken instead. Of equal scores, the earlier proposal wins.

    Classes are taken from the best downwards, until none is left whose best score could matter.
    """
    overlapping = overlaps(boxes_xyxy) >= nms_overlap  # [N, N]
    peaks, classes = scores.amax(0).sort(descending=True)
    at_once = max(1, PAIRS_AT_ONCE[scores.device.type] // overlapping.numel())
    confidence = torch.zeros_like(scores[:, 0])
    for end in range(at_once, len(classes) + at_once, at_once):
        some = scores.T[classes[end - at_once : end]]
        confidence = confidence.maximum((some * _survivors(overlapping, some)).amax(0))
        ranked, order = confidence.sort(descending=True, stable=True)
        confident = int((ranked >= min_confidence).sum())
        count = min(max(confident, min_regions), max_regions, len(order))
        is_within_limits = min_regions <= confident <= max_regions
        decisive = min_confidence if is_within_limits else ranked[count - 1]
        if end < len(classes) and peaks[end] < decisive:
            break
    return order[:count].sort().values if is_within_limits else order[:count]


def _survivors(overlapping: Tensor, scores: Tensor) -> Tensor:
    """NMS for all these classes at once: [classes, N] -> [classes, N] bool.

    A box survives unless a better one that survives overlaps it. Repeating that rule settles the
    boxes from the best downwards, and ends at the result of the greedy algorithm.
    """
    places = scores.argsort(descending=True, stable=True).argsort()
    beats = (overlapping & (places[:, :, None] < places[:, None])).float()  # [classes, N, N]
    alive = torch.ones_like(places, dtype=torch.bool)
    while not torch.equal(alive, next_alive := (alive[:, None].float() @ beats)[:, 0] == 0):
        alive = next_alive
    return alive


def overlaps(boxes_xyxy: Tensor) -> Tensor:
    """Intersection over union [N, N]. As in the original, a box includes its last pixel."""
    x1, y1, x2, y2 = boxes_xyxy.T.contiguous()
    widths = (x2.minimum(x2[:, None]) - x1.maximum(x1[:, None]) + 1).clamp(min=0)
    heights = (y2.minimum(y2[:, None]) - y1.maximum(y1[:, None]) + 1).clamp(min=0)
    shared = widths * heights
    areas = shared.diagonal()
    return shared / (areas + areas[:, None] - shared)
