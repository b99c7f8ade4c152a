from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from vqa_pipeline.extractors.faster_rcnn.selection import PAIRS_AT_ONCE, select_regions


def select(boxes, scores, least, most, confidence=0.2):
    limits = {"min_regions": least, "max_regions": most}
    return select_regions(
        torch.tensor(boxes),
        torch.tensor(scores),
        **limits,
        min_confidence=confidence,
        nms_overlap=0.3,
    ).tolist()


def naive(boxes, scores, least, most, threshold):
    def overlap(a, b):
        shared = np.prod(np.maximum(0, np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + 1))
        return shared / (np.prod(a[2:] - a[:2] + 1) + np.prod(b[2:] - b[:2] + 1) - shared)

    confidence = np.zeros(len(boxes))
    for column in scores.T:
        survivors = []
        for box in np.argsort(-column, kind="stable"):
            if all(overlap(boxes[box], boxes[other]) < 0.3 for other in survivors):
                survivors.append(box)
        confidence[survivors] = np.maximum(confidence[survivors], column[survivors])
    confident = np.flatnonzero(confidence >= threshold).tolist()
    if least <= len(confident) <= most:
        return confident
    ranked = np.argsort(-confidence, kind="stable").tolist()
    return ranked[:least] if len(confident) < least else ranked[:most]


@settings(max_examples=400)
@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 25),
    st.integers(1, 12),
    st.integers(0, 6),
    st.sampled_from([0.05, 0.2, 0.9]),
    st.sampled_from([1, 1000, 10**6]),
)
def test_selection_equals_nms_class_by_class(seed, count, least, spare, threshold, pairs):
    random = np.random.default_rng(seed)
    boxes = np.sort(random.integers(0, 30, (count, 2, 2)), axis=1).reshape(count, 4).astype(float)
    scores = random.dirichlet([0.3, 0.3, 0.3, 3], count)[:, :3].round(2) + 0.001  # with ties
    arguments = (boxes, scores, least, least + spare, threshold)
    with patch.dict(PAIRS_AT_ONCE, cpu=pairs):
        assert select(*arguments) == naive(*arguments)


@pytest.mark.parametrize("case", ["wide", "tall", "wide_full"])
def test_selection_equals_the_original_extractors(reference, case):
    golden = np.load(reference / f"golden/detector/{case}.npz")
    boxes, scores = golden["boxes"], golden["class_probs"][:, :-1]
    assert select(boxes, scores, 10, 100) == golden["keep_10_100"].tolist()
    assert select(boxes, scores, 36, 36) == golden["keep_36"].tolist()
    if case == "wide_full":
        assert select(boxes, scores, 10, 50) == golden["keep_10_50"].tolist()
