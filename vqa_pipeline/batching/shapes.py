"""How much room a batch takes: just enough, or one of a few static shapes for captured graphs."""

from typing import NamedTuple

import numpy as np

# Sizes are rounded up to these, so that kernels prepared for one batch serve the next.
ROW_MULTIPLE, PLACE_MULTIPLE, GROUP_MULTIPLE = 64, 8, 16
USUAL_QUANTILE = 0.95


class Shape(NamedTuple):
    word_rows: int
    word_places: int
    region_rows: int
    region_places: int | np.ndarray  # for all questions or for each; see Packing.of

    @classmethod
    def fitting(cls, words: np.ndarray, regions: np.ndarray) -> "Shape":
        """For questions with these numbers of words and regions; snuggest if regions ascend."""
        longest_so_far = np.maximum.accumulate(regions)
        places = _round_up(longest_so_far, GROUP_MULTIPLE)
        places[places == places[-1]] = longest_so_far[-1]
        rows = _round_up(np.array([words.sum(), regions.sum()]), ROW_MULTIPLE)
        return cls(rows[0], words.max(), rows[1], places)


def room_needed(words: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """From the numbers of each, twice [batches, B], to each batch's least Shape [batches, 4]."""
    return np.stack([words.sum(1), words.max(1), regions.sum(1), regions.max(1)], axis=1)


def static_shapes(needed: np.ndarray) -> list[Shape]:
    """A shape for each batch: the usual one if it fits that, or else one that all batches fit."""
    multiples = np.array([ROW_MULTIPLE, PLACE_MULTIPLE] * 2)
    sizes = _round_up(np.quantile(needed, [USUAL_QUANTILE, 1], axis=0, method="higher"), multiples)
    usual, largest = (Shape(*size) for size in sizes.tolist())
    return [usual if fits else largest for fits in (needed <= sizes[0]).all(1)]


def _round_up(sizes: np.ndarray, multiple: int | np.ndarray) -> np.ndarray:
    return -(-sizes // multiple) * multiple
