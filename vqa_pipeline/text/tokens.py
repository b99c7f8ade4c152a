"""Questions to words and word ids, as MCAN makes them or with its rule widened to other scripts."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import regex

from vqa_pipeline.errors import InputError

# Upper case, so that no lower-cased word can take their place.
SPECIAL_WORDS = ("PAD", "UNK")
PAD, UNKNOWN = 0, 1

_PUNCTUATION = str.maketrans("-/", "  ", ".,'!?\"()*#:;")
_OTHER_PUNCTUATION = regex.compile(r"[\p{P}\p{Cf}--\p{ASCII}--[\u200c\u200d]]", regex.V1)
_OTHER_BREAKS = regex.compile(r"[\p{Pd}\u200b]")
# Scripts that put no spaces between words are read a character at a time.
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*"
)


def tokenise(question: str, rule: str) -> list[str]:
    """The rules `mcan` and `unicode` differ only on text that is not ASCII."""
    if rule == "unicode" and not question.isascii():
        question = _OTHER_BREAKS.sub(" ", unicodedata.normalize("NFC", question))
        question = unicodedata.normalize("NFKC", _OTHER_PUNCTUATION.sub("", question))
        question = space_characters(question)
    return question.lower().translate(_PUNCTUATION).split()


def space_characters(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", text)


def list_words(
    sentences: Iterable[Sequence[str]], min_count: int, parameter: str = "vocab.min_count"
) -> list[str]:
    """The vocabulary, in order of first appearance."""
    counts = Counter(chain.from_iterable(sentences))
    words = [word for word, count in counts.items() if count >= min_count]
    if not words:
        raise InputError(f"{parameter} is {min_count}, and no word occurs that often")
    return [*SPECIAL_WORDS, *words]


def encode(
    questions: Iterable[str], words: Sequence[str], max_tokens: int, rule: str
) -> np.ndarray:
    return encode_words((tokenise(text, rule) for text in questions), words, max_tokens)


def encode_words(
    sentences: Iterable[Sequence[str]], words: Sequence[str], max_tokens: int
) -> np.ndarray:
    """Word ids [sentences, max_tokens], cut at the end or padded on the right."""
    ids = dict(zip(words, range(len(words)), strict=True))
    rows = [[ids.get(word, UNKNOWN) for word in sentence[:max_tokens]] for sentence in sentences]
    lengths = np.fromiter(map(len, rows), np.int32)
    encoded = np.full((len(rows), max_tokens), PAD, np.int32)
    encoded[np.arange(max_tokens) < lengths[:, None]] = list(chain.from_iterable(rows))
    return encoded


def count_words(token_ids: np.ndarray) -> np.ndarray:
    # A text with no words is read as one padding word, so attention has something to weigh.
    return np.maximum((token_ids != PAD).sum(-1), 1)
