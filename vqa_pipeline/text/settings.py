"""The `vocab`, `questions` and `answers` sections."""

from typing import Annotated

from pydantic import Field, PositiveInt

from vqa_pipeline.inputs import Input
from vqa_pipeline.params import Settings, Split

Splits = Annotated[list[Split], Field(min_length=1)]


class VocabSettings(Settings):
    section = "vocab"

    splits: Splits
    min_count: PositiveInt
    vectors: str
    width: PositiveInt

    def vector_files(self) -> list[Input]:
        return [] if self.vectors == "word2vec" else [Input("vocab.vectors", self.vectors)]


class QuestionSettings(Settings):
    section = "questions"

    max_tokens: Annotated[int, Field(ge=1, le=512)]


class AnswerSettings(Settings):
    section = "answers"

    splits: Splits
    min_count: PositiveInt
