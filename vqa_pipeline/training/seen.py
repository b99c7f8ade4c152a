"""The controls of a score: what its model was trained on, and showing it the wrong pictures."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash


def fingerprint_texts(keys: Iterable[str], questions: Iterable[str]) -> pa.Table:
    hashes = {
        name: pa.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], pa.uint64())
        for name, texts in (("picture", keys), ("question", questions))
    }
    return pa.table(hashes)


def count_overlap(scored: pa.Table, trained_on: pa.Table) -> dict[str, int]:
    def seen(column: str) -> pa.ChunkedArray:
        return scored[column].filter(pc.is_in(scored[column], trained_on[column].combine_chunks()))

    return {
        "pictures_also_in_training": len(pc.unique(seen("picture"))),
        "questions_also_in_training": len(seen("question")),
    }


def is_all_trained_on(scored: pa.Table, trained_on: pa.Table) -> bool:
    return 0 < len(scored) == count_overlap(scored, trained_on)["questions_also_in_training"]


def derangement(count: int, seed: int) -> np.ndarray:
    """For the control with wrong pictures: an order in which none keeps its place."""
    cycle = np.random.default_rng(seed).permutation(count)
    order = np.empty_like(cycle)
    order[cycle] = np.roll(cycle, 1)
    return order
