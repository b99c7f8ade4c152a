"""Choosing the training pictures that become val."""

from collections.abc import Iterable

from vqa_pipeline.console import InputError
from vqa_pipeline.hashes import hash_of


def ranked(pictures: Iterable[str]) -> list[str]:
    """The distinct ones, by a hash, so that new pictures move few others."""
    return sorted(set(pictures), key=hash_of)


def held_out(pictures: Iterable[str], share: float, need: str) -> list[str]:
    """At least one, and never all. `need` begins the error for too few."""
    order = ranked(pictures)
    if len(order) < 2:
        raise InputError(f"{need} at least two training pictures")
    count = min(max(round(share * len(order)), 1), len(order) - 1)
    print(f"{count:,} of the {len(order):,} training pictures are held out as val")
    return order[:count]
