"""Visual Genome's questions: alone, or as extra training data about a VQA data set's pictures."""

from collections.abc import Mapping
from functools import cache

import msgspec
import pyarrow as pa

from vqa_pipeline.datasets.schema import infer_answer_type, records
from vqa_pipeline.datasets.vqa import Id
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input
from vqa_pipeline.text.normalise import normalise


class Pair(msgspec.Struct, gc=False):
    question: str
    answer: str
    qa_id: Id | None = None
    id: Id | None = None  # its name in version 1.2


class Picture(msgspec.Struct, gc=False):
    id: Id
    qas: list[Pair]


class PictureData(msgspec.Struct, gc=False):
    coco_id: Id | None
    image_id: Id | None = None
    id: Id | None = None  # its name in version 1.0


def read_split(split: str, source: Input) -> pa.Table:
    pictures = source.read_json(list[Picture])
    return _records(source, pictures, {p.id: (split, str(p.id)) for p in pictures})


def read_extra(source: Input, image_data: Input, split_of: Mapping[str, str]) -> pa.Table:
    """The questions about the COCO pictures in `split_of`, each put in the split that it gives."""
    places = {
        data.id if data.image_id is None else data.image_id: (split_of[coco_id], coco_id)
        for data in image_data.read_json(list[PictureData])
        if (coco_id := str(data.coco_id)) in split_of
    }
    return _records(source, source.read_json(list[Picture]), places)


def _records(
    source: Input, pictures: list[Picture], places: Mapping[int | None, tuple[str, str]]
) -> pa.Table:
    pairs = [(*places[p.id], pair) for p in pictures if p.id in places for pair in p.qas]
    if not pairs:
        raise InputError(f"{source} holds no questions about this data set's pictures")
    ids = [pair.id if pair.qa_id is None else pair.qa_id for *_, pair in pairs]
    if None in ids:
        raise InputError(f"{source} has a question with neither qa_id nor id")
    # The answers are sentences, such as "Two." and "A dog.", and are normalised as VQA's are.
    cleaned = cache(normalise)
    answers = [cleaned(pair.answer) for *_, pair in pairs]
    return records(
        [split for split, *_ in pairs],
        question_id=ids,
        image_id=[image_id for _, image_id, _ in pairs],
        question=[pair.question for *_, pair in pairs],
        answers=[[answer] for answer in answers],
        answer_type=[infer_answer_type(answer) for answer in answers],
    )
