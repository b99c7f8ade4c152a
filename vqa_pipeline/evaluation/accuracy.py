"""The official VQA accuracy, by its current rule (2021) or the one before (2016).

Sums run in the official order and ties round as in Python 2, so that the last digit agrees too.
An answer is simply right if it matches any of a question's alternatives, or of too few votes.
"""

from collections.abc import Callable, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.io.parquet import flatten
from vqa_pipeline.text.answers import normaliser, quorum_of
from vqa_pipeline.text.normalise import strip_punctuation, trim

CURRENT_RULE = 2021


class Scorer:
    """Scores answers to the questions of an answer table."""

    def __init__(self, table: pa.Table, rule: int = CURRENT_RULE, literal: bool = False) -> None:
        self.types = table.drop_columns("answers")
        self.is_current = rule == CURRENT_RULE or literal
        self.name = "VQA accuracy, " + ("answers as written" if literal else f"{rule} rule")
        normalise, self._quorum = normaliser(table, literal), quorum_of(table)
        self._clean = lambda answer: normalise(trim(answer))
        self._ids: dict[str, int] = {}
        answers, self._question_of = flatten(table["answers"])
        self._people = np.bincount(self._question_of)
        if self._people.max() < self._quorum:
            self.name = "exact match"
        if "choices" in table.column_names and table["choices"].null_count < len(table):
            self.name += ", multiple choice"

        # Where everyone wrote the same, both rules leave the human answers as they are.
        written = self._ids_of(answers, trim if self.is_current else str)
        first = written[np.cumsum(self._people) - self._people]
        self._unanimous = self._sum(written != first[self._question_of]) == 0
        self._unanimous &= (self._people >= self._quorum) & (not literal)
        cleaned = self._ids_of(answers, self._clean if self.is_current else strip_punctuation)
        self._human = np.where(self._unanimous[self._question_of], written, cleaned)

    def each(self, predictions: Sequence[str]) -> np.ndarray:
        """Each question's accuracy in 0..1: min(1, matches / 3), each person left out in turn."""
        answers = pa.array(predictions, pa.string())
        predicted = self._ids_of(answers, self._clean)
        if self.is_current:
            predicted = np.where(self._unanimous, self._ids_of(answers, trim), predicted)
        matches = self._human == predicted[self._question_of]
        among_others = self._sum(matches)[self._question_of] - matches
        consensus = self._sum(np.minimum(1, among_others / 3)) / self._people
        return np.where(self._people < self._quorum, self._sum(matches) > 0, consensus)

    def overall(self, predictions: Sequence[str]) -> float:
        return percent(self.each(predictions))

    def summarise(self, accuracies: np.ndarray, split: str) -> dict[str, Any]:
        return {
            "split": split,
            "metric": self.name,
            "questions": len(accuracies),
            "overall": percent(accuracies),
            "by_answer_type": self.by("answer_type", accuracies),
        }

    def by(self, column: str, accuracies: np.ndarray) -> dict[str, float]:
        """The score for each `answer_type` or `question_type`."""
        types = self.types[column]
        return {
            name: percent(accuracies[pc.equal(types, name).fill_null(False).to_numpy()])
            for name in sorted(pc.unique(types.drop_null()).to_pylist())
        }

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._question_of, weights=values)

    def _ids_of(self, texts: pa.Array, change: Callable[[str], str]) -> np.ndarray:
        """A number for each changed text. Each distinct text is changed once."""
        distinct = texts.dictionary_encode()
        changed = map(change, distinct.dictionary.to_pylist())
        ids = [self._ids.setdefault(text, len(self._ids)) for text in changed]
        return np.array(ids)[distinct.indices.to_numpy()]


def percent(accuracies: np.ndarray) -> float:
    mean = 100 * float(np.cumsum(accuracies)[-1]) / len(accuracies)
    return float(Decimal(mean).quantize(Decimal("0.01"), ROUND_HALF_UP))
