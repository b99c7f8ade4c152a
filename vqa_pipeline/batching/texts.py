"""The text that some models read besides word ids: a description, or the encoded question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from vqa_pipeline.batching.encodings import CachedEncodings, Job
from vqa_pipeline.batching.text_encoder import Encoding, TextEncoder
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.text.tokens import count_words, encode, list_words, tokenise

T = TypeVar("T")

TOKENISER = "unicode"


@dataclass(frozen=True)
class Texts:
    distinct: list[np.ndarray] | CachedEncodings  # each [tokens, width], or word ids [tokens]
    numbers: np.ndarray  # [questions] into those
    static_places: int | None = None

    @classmethod
    def encoded(
        cls, items: Sequence[T], job: Job[T], keep: bool, order: Callable[[T], Any]
    ) -> "Texts":
        """An item for each question. With `keep`, the encodings go to the workspace's cache."""
        distinct = {item: n for n, item in enumerate(sorted(dict.fromkeys(items), key=order))}
        numbers = np.array([distinct[item] for item in items])
        return cls((job.kept if keep else job.run)(list(distinct)), numbers)

    @cached_property
    def lengths(self) -> np.ndarray:
        """[questions]"""
        own = self.distinct
        return np.array(list(map(len, own)) if isinstance(own, list) else own.lengths())[
            self.numbers
        ]

    def with_static_places(self) -> "Texts":
        return replace(self, static_places=int(self.lengths.max()))

    def of(self, questions: np.ndarray) -> list[np.ndarray]:
        return [self.distinct[number] for number in self.numbers[questions].tolist()]


@dataclass(frozen=True)
class TextReader:
    settings: ModelSettings
    max_tokens: int  # of a question
    encoder: TextEncoder | None = None
    words: list[str] = field(default_factory=list)  # of descriptions, if there is no encoder

    def read(self, texts: Sequence[str], keep: bool) -> Texts:
        """A text for each question. With `keep`, encodings go to the workspace's store."""
        declared = self.settings.declaration
        how = Encoding(declared.text_tokens, declared.pools_text)
        if declared.text == "question":
            texts = [first_words(text, self.max_tokens) for text in texts]
        if self.encoder:
            return Texts.encoded(texts, self.encoder.job(how), keep, order=len)
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        ids = encode(list(distinct), self.words, how.most_tokens, TOKENISER).astype(np.int64)
        rows = [row[:length] for row, length in zip(ids, count_words(ids), strict=True)]
        return Texts(rows, np.array([distinct[text] for text in texts]))


def first_words(text: str, count: int) -> str:
    return " ".join(text.split()[:count])


def list_description_words(descriptions: Sequence[str]) -> list[str]:
    return list_words((tokenise(text, TOKENISER) for text in dict.fromkeys(descriptions)), 1)
