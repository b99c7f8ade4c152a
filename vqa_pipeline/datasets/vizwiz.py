"""VizWiz's question files."""

import msgspec
import pyarrow as pa

from vqa_pipeline.datasets.schema import records
from vqa_pipeline.datasets.vqa import HumanAnswer
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input


class Entry(msgspec.Struct, gc=False):
    image: str
    question: str
    answers: tuple[HumanAnswer, ...] = ()
    answer_type: str | None = None


def read_split(split: str, source: Input) -> pa.Table:
    """The files have no question ids, so a question's id is its place in the list."""
    entries = source.read_json(list[Entry])
    if not entries:
        raise InputError(f"{source} holds no questions")
    return records(
        split,
        question_id=range(len(entries)),
        image_id=[entry.image for entry in entries],
        question=[entry.question for entry in entries],
        answers=[[human.answer for human in entry.answers] for entry in entries],
        answer_type=[entry.answer_type for entry in entries],
    )
