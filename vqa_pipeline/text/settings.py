"""The `vocab`, `questions` and `answers` sections."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import Settings, Split

GENSIM_DATA = "https://github.com/RaRe-Technologies/gensim-data/releases/download"

Splits = Annotated[list[Split], Field(min_length=1)]


class VocabSettings(Settings):
    section = "vocab"

    splits: Splits
    min_count: PositiveInt
    tokeniser: Literal["unicode", "mcan"]
    vectors: str
    width: PositiveInt

    def vector_files(self) -> list[Input]:
        if self.vectors == "word2vec":
            return []
        location = self.vectors
        # gensim's own downloader fetches and runs a script, so only its address is used.
        if (name := location.removeprefix("gensim:")) != location:
            location = f"{GENSIM_DATA}/{name}/{name}.gz"
        return [Input("vocab.vectors", location, wanted_ending=f".{self.width}d.txt")]


class QuestionSettings(Settings):
    section = "questions"

    max_tokens: Annotated[int, Field(ge=1, le=512)]


class AnswerSettings(Settings):
    section = "answers"

    splits: Splits
    min_count: PositiveInt
