"""A vector for each word: GloVe's, or learned from the questions."""

import codecs
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from gensim.models import KeyedVectors, Word2Vec

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.progress import progress
from vqa_pipeline.io.resources import Input

GLOVE_DEVIATION = 0.4  # about that of glove.6B.300d


def read_vectors(source: Input, words: Sequence[str], width: int) -> KeyedVectors:
    name = source.name()
    if not name.endswith(".bin") and not name.startswith("word2vec-"):
        return read_glove(source, words, width)
    try:
        vectors = KeyedVectors.load_word2vec_format(source.file(), binary=True)
    except (ValueError, EOFError) as error:
        raise InputError(f"{source} is not in word2vec's binary format: {error}") from None
    if vectors.vector_size != width:
        raise InputError(f"{source} has {vectors.vector_size} numbers, but vocab.width is {width}")
    return vectors


def read_glove(source: Input, words: Sequence[str], width: int) -> KeyedVectors:
    """The vectors of those `words` that a GloVe text file has. Of two for a word, the first wins.

    gensim's own loader parses every line, which takes minutes, and fails on the keys with spaces
    in glove.840B. Here only the wanted lines are parsed.
    """
    wanted = {word.encode() for word in words}
    found: dict[str, np.ndarray] = {}
    for number, line in enumerate(progress(source.lines(), "Reading vectors", "words"), start=1):
        word, *rest = line.removeprefix(codecs.BOM_UTF8).split(maxsplit=1) or [b""]
        if word not in wanted:
            continue
        fields = rest[0].split() if rest else []
        is_header = number == 1 and word.isdigit() and len(fields) == 1
        is_longer_key = len(fields) > width and not _is_number(fields[0])
        if not is_header and not is_longer_key:
            found[word.decode()] = _parse(fields, width, f"{source}, line {number},")
            wanted.remove(word)
    if not found:
        raise InputError(
            f"{source} has none of the questions' words; it must be GloVe text, in UTF-8"
        )
    vectors = KeyedVectors(width)
    vectors.add_vectors(list(found), np.stack(list(found.values())))
    return vectors


def train_word2vec(sentences: Sequence[Sequence[str]], width: int) -> KeyedVectors:
    # One worker and a fixed seed make the result repeatable.
    model = Word2Vec(sentences, vector_size=width, min_count=1, sg=1, sample=0, workers=1, seed=0)
    # Words of one kind, such as colours, come out nearly equal. Whitening spreads them apart.
    centred = model.wv.vectors - model.wv.vectors.mean(0)
    left, _, right = np.linalg.svd(centred, full_matrices=False)
    model.wv.vectors = left @ right * len(centred) ** 0.5 * GLOVE_DEVIATION
    return model.wv


def vector_table(words: Sequence[str], vectors: KeyedVectors) -> np.ndarray:
    """[words, width]. A word with no vector starts at zero, as in MCAN, and is learned."""
    zero = np.zeros(vectors.vector_size, np.float32)
    return np.stack([vectors.get_vector(word) if word in vectors else zero for word in words])


def coverage(
    sentences: Sequence[Sequence[str]], words: Sequence[str], vectors: KeyedVectors
) -> str:
    counts = Counter(chain.from_iterable(sentences))
    listed = [word for word in words if word in counts]
    covered = [word for word in listed if word in vectors]
    share = sum(counts[word] for word in covered) / counts.total()
    return f"{len(covered):,} of {len(listed):,} words have a vector: {share:.1%} of running text"


def _parse(fields: list[bytes], width: int, place: str) -> np.ndarray:
    if len(fields) != width:
        raise InputError(f"{place} has {len(fields)} numbers, but vocab.width is {width}")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(fields, np.float32)
    except ValueError as error:
        raise InputError(f"{place} cannot be read: {error}") from None
    if not np.isfinite(vector).all():
        raise InputError(f"{place} has a number that is not finite")
    return vector


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
