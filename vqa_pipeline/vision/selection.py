"""Choosing regions as "Bottom-Up and Top-Down Attention for Image Captioning and VQA" does.

N is the number of proposals and C the number of classes, without background.
"""

from collections.abc import Iterator

import numpy as np


def select_regions(
    boxes_xyxy: np.ndarray,  # [N, 4]
    scores: np.ndarray,  # [N, C]
    *,
    min_regions: int,
    max_regions: int,
    min_confidence: float,
    nms_overlap: float,
) -> np.ndarray:
    """The indices of the proposals to keep.

    NMS runs within each class, and a box's confidence is its best score among the classes in which
    it survives. Confident boxes are kept in proposal order; if they are too few or too many, the
    most confident are taken instead. Of equal scores, the earlier proposal wins.

    Only a higher score can suppress a box. So one pass over all classes' scores, from the highest
    down, meets the boxes in order of confidence and can stop long before the end.
    """
    overlapping = overlaps(boxes_xyxy) >= nms_overlap  # [N, N]
    suppressed = np.zeros(scores.shape[::-1], bool)  # [C, N]
    wanted = min(min_regions, len(scores))
    found: dict[int, bool] = {}  # box: whether it is confident
    for confident, box, label in _from_highest(scores, min_confidence):
        if len(found) > max_regions or (not confident and len(found) >= wanted):
            break
        if not suppressed[label, box]:
            suppressed[label] |= overlapping[box]
            found.setdefault(box, confident)
    if min_regions <= sum(found.values()) <= max_regions:
        return np.array(sorted(found))
    never_surviving = [box for box in range(len(scores)) if box not in found]
    return np.array([*found, *never_surviving][: min(max(len(found), wanted), max_regions)], int)


def _from_highest(scores: np.ndarray, min_confidence: float) -> Iterator[tuple[bool, int, int]]:
    """Whether a score is confident, its box and its class. Bands are sorted only when reached."""
    flat, ceiling = scores.ravel(), np.inf
    for floor in (min_confidence, min_confidence / 8, min_confidence / 64, 0):
        band = np.flatnonzero((flat >= floor) & (flat < ceiling))
        boxes, labels = np.divmod(band[np.argsort(-flat[band], kind="stable")], scores.shape[1])
        for box, label in zip(boxes.tolist(), labels.tolist(), strict=True):
            yield ceiling == np.inf, box, label
        ceiling = floor


def overlaps(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Intersection over union [N, N]. As in the original, a box includes its last pixel."""
    x1, y1, x2, y2 = boxes_xyxy.T
    widths = (np.minimum.outer(x2, x2) - np.maximum.outer(x1, x1) + 1).clip(min=0)
    heights = (np.minimum.outer(y2, y2) - np.maximum.outer(y1, y1) + 1).clip(min=0)
    shared = widths * heights
    areas = shared.diagonal()
    return shared / (np.add.outer(areas, areas) - shared)
