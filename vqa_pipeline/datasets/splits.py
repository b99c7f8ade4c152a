"""Choosing the training pictures that become val."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vqa_pipeline.datasets.image_names import folded_stem
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hashing import hash_of


def ranked(pictures: Iterable[str]) -> list[str]:
    """The distinct ones, by a hash, so that new pictures move few others."""
    return sorted(set(pictures), key=hash_of)


def held_out(
    names: Iterable[str], share: float, need: str, copies: Iterable[Sequence[str]] = ()
) -> set[str]:
    """At least one picture and never all, with its other spellings and its `copies`.

    `need` begins the error for too few.
    """
    stems = {name: folded_stem(name) for name in names}
    groups = {stem: {stem} for stem in stems.values()}
    for some in copies:
        joined = set.union(*(groups[stems[name]] for name in some))
        groups.update(dict.fromkeys(joined, joined))
    members = defaultdict(list)
    for stem, group in groups.items():
        members[id(group)].append(stem)
    pictures = {min(some): some for some in members.values()}
    if len(pictures) < 2:
        raise InputError(f"{need} at least two training pictures that are not copies of each other")
    count = min(max(round(share * len(pictures)), 1), len(pictures) - 1)
    # A group that would fill val alone, such as the frames of one film, is the last choice.
    most = max(share * len(groups), 1)
    order = sorted(ranked(pictures), key=lambda first: len(pictures[first]) > most)
    held = {stem for first in order[:count] for stem in pictures[first]}
    print(f"{count:,} of the {len(pictures):,} training pictures are held out as val")
    if repeats := len(groups) - len(pictures):
        print(f"{repeats:,} more are copies or near copies of those, and stay on the same side")
    return {name for name, stem in stems.items() if stem in held}
