"""The text that some models read besides word ids: a description, or the encoded question."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vqa_pipeline.batching.text_encoder import CachedEncodings, Encoding, TextEncoder
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.text.tokens import count_words, encode, list_words, tokenise

TOKENISER = "unicode"


@dataclass(frozen=True)
class Texts:
    distinct: list[np.ndarray] | CachedEncodings  # each [tokens, width], or word ids [tokens]
    numbers: np.ndarray  # [questions] into those
    static_places: int | None = None

    def with_static_places(self) -> "Texts":
        longest = max(len(self.distinct[number]) for number in range(len(self.distinct)))
        return replace(self, static_places=longest)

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
            texts = [" ".join(text.split()[: self.max_tokens]) for text in texts]
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        numbers = np.array([distinct[text] for text in texts])
        return Texts(self._encode(list(distinct), how, keep), numbers)

    def _encode(
        self, texts: list[str], how: Encoding, keep: bool
    ) -> list[np.ndarray] | CachedEncodings:
        if not self.encoder:
            ids = encode(texts, self.words, how.most_tokens, TOKENISER).astype(np.int64)
            return [row[:length] for row, length in zip(ids, count_words(ids), strict=True)]
        if keep:
            return self.encoder.kept(texts, how)
        encoded = dict(self.encoder.encode(texts, how))
        return [encoded[number] for number in range(len(texts))]


def list_description_words(descriptions: Sequence[str]) -> list[str]:
    return list_words((tokenise(text, TOKENISER) for text in dict.fromkeys(descriptions)), 1)
