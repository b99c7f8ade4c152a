"""Questions to words and word ids, as MCAN makes them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from vqa_pipeline.console import InputError

# Upper case, so that no lower-cased word can take their place.
SPECIAL_WORDS = ("PAD", "UNK")
PAD, UNKNOWN = 0, 1

_PUNCTUATION = str.maketrans("-/", "  ", ".,'!?\"()*#:;")


def tokenise(question: str) -> list[str]:
    return question.lower().translate(_PUNCTUATION).split()


def list_words(sentences: Iterable[Sequence[str]], min_count: int) -> list[str]:
    """The vocabulary, in order of first appearance."""
    counts = Counter(chain.from_iterable(sentences))
    words = [word for word, count in counts.items() if count >= min_count]
    if not words:
        raise InputError(f"vocab.min_count is {min_count}, and no word occurs that often")
    return [*SPECIAL_WORDS, *words]


def encode(questions: Iterable[str], words: Sequence[str], max_tokens: int) -> np.ndarray:
    """Word ids [questions, max_tokens], cut at the end or padded on the right."""
    ids = {word: index for index, word in enumerate(words)}
    rows = [[ids.get(word, UNKNOWN) for word in tokenise(text)[:max_tokens]] for text in questions]
    lengths = np.fromiter(map(len, rows), np.int32)
    encoded = np.full((len(rows), max_tokens), PAD, np.int32)
    encoded[np.arange(max_tokens) < lengths[:, None]] = list(chain.from_iterable(rows))
    return encoded
