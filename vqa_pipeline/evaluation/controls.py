"""The controls of a score: what its model was trained on, and showing it the wrong pictures."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from vqa_pipeline.io.near_copies import group_copies


def fingerprint_texts(
    keys: Sequence[str], questions: Sequence[str], appearances: Mapping[str, bytes]
) -> pa.Table:
    """A row for each question, from its picture's key and its words."""

    def hashes(texts: Iterable[str]) -> pa.Array:
        return pa.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], pa.uint64())

    return pa.table(
        {
            "picture": hashes(keys),
            "question": hashes(f"{k} {q}".rstrip() for k, q in zip(keys, questions, strict=True)),
            "words": hashes(questions),
            "appearance": pa.array(map(appearances.get, keys), pa.binary()),
        }
    )


def join_fingerprints(*tables: pa.Table) -> pa.Table:
    """Those of older folders lack `words` and `appearance`."""
    return pa.concat_tables(tables, promote_options="default")


def count_overlap(scored: pa.Table, trained_on: pa.Table) -> dict[str, int]:
    def is_in(column: str) -> np.ndarray:
        return pc.is_in(scored[column], trained_on[column].combine_chunks()).to_numpy()

    both, count = join_fingerprints(scored, trained_on), len(scored)
    distinct = both["appearance"].combine_chunks().dictionary_encode()
    groups = np.append(group_copies(distinct.dictionary.to_pylist()), -1)
    groups = groups[distinct.indices.fill_null(-1).to_numpy()]
    words = pc.dictionary_encode(both["words"].combine_chunks()).indices.fill_null(0).to_numpy()
    is_known = groups[:count] >= 0
    looks_same, asks_same = (
        is_known & np.isin(marks[:count], marks[count:])
        for marks in (groups, groups * len(both) + words)
    )
    pictures, is_same = scored["picture"].to_numpy(), is_in("picture")
    return {
        "pictures_also_in_training": len(np.unique(pictures[is_same | looks_same])),
        "near_copies_in_training": len(np.unique(pictures[looks_same & ~is_same])),
        "questions_also_in_training": int((is_in("question") | asks_same).sum()),
    }


def with_wrong_pictures(
    questions: pa.Table, image_ids: Iterable[str], seed: int
) -> pa.Table | None:
    """Each picture that is among `image_ids` is swapped for another. None if there is only one."""
    asked = questions["image_id"].to_pylist()
    if len(own := list(filter(set(asked).__contains__, image_ids))) < 2:
        return None
    other = dict(zip(own, (own[n] for n in derangement(len(own), seed)), strict=True))
    swapped = pa.array([other.get(image_id, image_id) for image_id in asked])
    return questions.drop_columns("image_id").append_column("image_id", swapped)


def derangement(count: int, seed: int) -> np.ndarray:
    """For the control with wrong pictures: an order in which none keeps its place."""
    cycle = np.random.default_rng(seed).permutation(count)
    order = np.empty_like(cycle)
    order[cycle] = np.roll(cycle, 1)
    return order
