"""COCO's caption metrics, by the official scorers, on the scale of 0 to 1 that they print."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from vqa_pipeline.errors import InputError
from vqa_pipeline.text.treebank import treebank_words


class CaptionScorer:
    """`references` are each picture's human captions, as written. METEOR needs Java."""

    def __init__(self, references: Sequence[Sequence[str]], meteor: bool) -> None:
        self.references = {n: list(map(_tokenised, own)) for n, own in enumerate(references)}
        if not any(map(any, self.references.values())):
            raise InputError("the captions to score against have no words")
        self.has_meteor = meteor

    def scores(self, captions: Sequence[str]) -> dict[str, float]:
        given = self._numbered(captions)
        bleu, _ = Bleu(4).compute_score(self.references, given, verbose=0)
        scores = {f"bleu_{n}": score for n, score in enumerate(bleu, start=1)}
        if self.has_meteor:
            scores["meteor"] = self._meteor_of(given)
        scores["rouge_l"] = Rouge().compute_score(self.references, given)[0]
        scores["cider"] = self.cider(captions)
        return {name: round(float(score), 6) for name, score in scores.items()}

    def cider(self, captions: Sequence[str]) -> float:
        return round(float(Cider().compute_score(self.references, self._numbered(captions))[0]), 6)

    def _numbered(self, captions: Sequence[str]) -> dict[int, list[str]]:
        return {n: [_tokenised(caption)] for n, caption in enumerate(captions)}

    def _meteor_of(self, given: Mapping[int, list[str]]) -> float:
        try:
            return self._meteor.compute_score(self.references, given)[0]
        except (OSError, ValueError):
            self._meteor.lock.release()  # or its destructor would wait for ever
            raise InputError(
                "METEOR's Java program failed; it needs Java 8 or later and 2 GB. Set "
                "captioner.evaluate.meteor to false to go without"
            ) from None

    @cached_property
    def _meteor(self) -> Any:
        return Meteor()  # which takes seconds to start


def _tokenised(caption: str) -> str:
    return " ".join(treebank_words(caption))
