"""Checking that reduced precision gives an extractor's float32 features.

How much bfloat16 costs depends on the weights, so it is measured on the pictures at hand.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from vqa_pipeline.extractors.faster_rcnn.selection import overlaps
from vqa_pipeline.features.record import Regions

SAME_BOX = 0.9  # intersection over union
LEAST_COSINE, LEAST_MATCHED = 0.999, 0.9
LEAST_LABELS, MOST_STRETCH = 0.6, 0.02


@dataclass(frozen=True)
class Agreement:
    matched: float  # the share of float32's regions that were chosen again
    cosine: float  # the mean over those, between their features

    @classmethod
    def of(cls, exact: Sequence[Regions], reduced: Sequence[Regions]) -> "Agreement":
        cosines = np.concatenate(
            [matched_cosines(*pair) for pair in zip(exact, reduced, strict=True)]
        )
        regions = sum(len(picture.boxes) for picture in exact)
        return cls(len(cosines) / regions, float(cosines.mean()) if len(cosines) else 0)

    @property
    def is_close(self) -> bool:
        return self.matched >= LEAST_MATCHED and self.cosine >= LEAST_COSINE

    def __str__(self) -> str:
        return f"{self.matched:.0%} of the regions match, with a mean cosine of {self.cosine:.5f}"


def matched_cosines(exact: Regions, reduced: Regions) -> np.ndarray:
    count = len(exact.boxes)
    boxes = torch.from_numpy(np.concatenate([exact.boxes, reduced.boxes]))
    overlap = overlaps(boxes)[:count, count:].numpy()
    found = overlap.max(1) >= SAME_BOX
    one, other = exact.features[found], reduced.features[overlap.argmax(1)[found]]
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return np.where((one == other).all(1), 1, (one * other).sum(1) / lengths.clip(min=1e-12))


def is_close(one: Regions, other: Regions) -> bool:
    """As close as two machines' results, which round differently."""
    one, other = (replace(r, features=r.features.astype("f4")) for r in (one, other))
    if (one.features.shape[1], one.width) != (other.features.shape[1], other.width):
        return False
    lengths = [np.median(np.linalg.norm(r.features, axis=1)) for r in (one, other)]
    for ours, theirs in ((one.objects, other.objects), (one.attributes, other.attributes)):
        counts = [Counter(labels.ids.tolist() if labels else ()) for labels in (ours, theirs)]
        if (counts[0] & counts[1]).total() < LEAST_LABELS * max(c.total() for c in counts):
            return False
    is_alike = Agreement.of([one], [other]).is_close and Agreement.of([other], [one]).is_close
    return is_alike and math.isclose(*lengths, rel_tol=MOST_STRETCH)
