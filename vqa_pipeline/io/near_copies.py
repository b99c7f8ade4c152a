"""Which pictures are copies of each other, though resized, compressed or in another format."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from vqa_pipeline.io.parquet import read_table

APPEARANCES = pa.schema({"key": pa.string(), "appearance": pa.binary()})

# An appearance is a perceptual hash, then the mean colours of 4 x 4 cells, which that is blind to.
HASH_SIDE, CELLS = 16, 4
HASH_BYTES = HASH_SIDE**2 // 8
MOST_BITS_APART, MOST_LEVELS_APART = 20, 12  # docs/results.md has their trial
MOST_NEIGHBOURS = 64


def workspace_appearances() -> dict[str, bytes]:
    """What the `images` stage has written."""
    return by_key(read_table(Path("data/images/appearances.parquet")))


def by_key(appearances: pa.Table) -> dict[str, bytes]:
    return dict(zip(*appearances.drop_null().to_pydict().values(), strict=True))


def group_copies(appearances: Sequence[bytes | None]) -> np.ndarray:
    """A number for each, which it shares with its copies and theirs. None is like no other."""
    known = sorted({appearance for appearance in appearances if appearance})
    groups = dict(zip(known, _groups(known), strict=True)) if known else {}
    return np.array([groups[one] if one else -1 - n for n, one in enumerate(appearances)], int)


def _groups(distinct: list[bytes]) -> np.ndarray:
    """Hashes so close nearly always have two equal bytes, so only such pairs are compared."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(distinct)
    rows = np.frombuffer(b"".join(distinct), np.uint8).reshape(count, -1)
    hashes, colours = rows[:, :HASH_BYTES].copy(), rows[:, HASH_BYTES:].astype(np.int16)
    words, groups = hashes.view(np.uint64), np.arange(count)
    for band in hashes.view(np.uint16).T:
        order, places, pairs = band.argsort(kind="stable"), np.arange(count), []
        for distance in range(1, MOST_NEIGHBOURS + 1):
            places = places[places + distance < count]
            places = places[band[order[places]] == band[order[places + distance]]]
            one, other = order[places], order[places + distance]
            near = np.bitwise_count(words[one] ^ words[other]).sum(1) <= MOST_BITS_APART
            near &= groups[one] != groups[other]
            one, other = one[near], other[near]
            near = np.abs(colours[one] - colours[other]).max(1) <= MOST_LEVELS_APART
            pairs.append(groups[np.stack([one[near], other[near]])])
        joined = np.concatenate(pairs, axis=1)
        links = coo_array((np.ones(joined.shape[1], bool), tuple(joined)), (count, count))
        groups = connected_components(links, directed=False)[1][groups]
    return groups
