"""The Answerer seam: questions about pictures in, ranked answers out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from PIL import Image

from vqa_pipeline.errors import InputError

Seen = Mapping[str, Any]  # by image id, what `Answerer.see` makes of each picture


@dataclass(frozen=True)
class ScoredAnswer:
    answer: str
    score: float  # in 0..1: the accuracy that the model expects, or with a softmax its share


@dataclass(frozen=True)
class WeightedWord:
    word: str
    weight: float  # 0 if the model has no attention over words


@dataclass(frozen=True)
class WeightedRegion:
    box: list[float]  # x1, y1, x2, y2 in the upright picture's pixels
    weight: float
    label: str | None


@dataclass(frozen=True)
class Prediction:
    question: str
    answers: list[ScoredAnswer]  # from the best
    words: list[WeightedWord] = field(default_factory=list)
    regions: list[WeightedRegion] = field(default_factory=list)  # from the most attended
    unknown_words: list[str] = field(default_factory=list)
    cut_words: list[str] = field(default_factory=list)
    description: str | None = None  # of the picture, if the model read one

    @property
    def answer(self) -> str:
        return self.answers[0].answer

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.unknown_words:
            notes.append(f"The model does not know: {', '.join(self.unknown_words)}")
        if self.cut_words:
            cut = " ".join(self.cut_words)
            notes.append(f"The model reads {len(self.words)} words, and so missed: {cut}")
        return notes


class Answerer(ABC):
    """A new one is a file with a subclass, and a line in inference/catalogue.py.

    `questions` has the columns `question` and `image_id`, and may have `choices` or `description`.
    """

    trained_splits: Sequence[str] = ("train",)  # which the controls learn from too
    commonest_answer: str | None = None  # of its own training data
    needs_description = False

    def see(self, picture: Image.Image) -> Any:
        """The work that is done once for a picture, however many questions it has."""
        return picture

    @abstractmethod
    def answer(self, questions: pa.Table, seen: Seen, top: int = 1) -> list[list[ScoredAnswer]]:
        """Each question's `top` answers, from the best."""

    def best(self, questions: pa.Table, seen: Seen) -> list[str]:
        return [ranked[0].answer for ranked in self.answer(questions, seen)]

    def explain(self, questions: pa.Table, seen: Seen, top: int) -> list[Prediction]:
        """A few questions' answers, with whatever it can say of how it came to them."""
        ranked = self.answer(questions, seen, top)
        return list(map(Prediction, questions["question"].to_pylist(), ranked))

    def check(self, question: str, description: str) -> None:
        """Refuse what it cannot be asked."""
        if description:
            raise InputError("this model reads no description")

    def caveats(
        self, questions: pa.Table, seen: Seen, appearances: Mapping[str, bytes]
    ) -> dict[str, Any]:
        """What stands beside its score on these questions. docs/formats.md lists the keys."""
        return {"training_data": "unknown"}

    def about(self) -> list[str]:
        """Short facts for the top of a page."""
        return [type(self).__name__]

    def usage(self, questions: pa.Table, seen: Seen) -> object:
        """For the report: how it uses its parts on these questions, if it can say."""
        return None
