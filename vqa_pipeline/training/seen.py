"""What a model was trained on, kept with it so that any later score can show the overlap."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from vqa_pipeline.text.tokens import PAD
from vqa_pipeline.training.batches import Examples


def fingerprint_examples(examples: Examples, words: Sequence[str]) -> pa.Table:
    """For each question, a hash of its picture's content, and one of that with its words."""
    keys = [examples.store.content_keys[row] for row in examples.pictures.tolist()]
    questions = (
        " ".join([key, *(words[word] for word in token_ids if word != PAD)])
        for key, token_ids in zip(keys, examples.token_ids.tolist(), strict=True)
    )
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
