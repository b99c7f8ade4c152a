"""The question, annotation and result files of VQA v1 and v2, and VQA-CP's bare lists."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import pyarrow as pa

from vqa_pipeline.datasets.schema import records
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.io.resources import Input

Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Question(msgspec.Struct, gc=False):
    question_id: Id
    image_id: Id
    question: str
    multiple_choices: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None


class HumanAnswer(msgspec.Struct, gc=False):
    answer: str


class Annotation(msgspec.Struct, gc=False):
    question_id: Id
    image_id: Id
    answers: Annotated[tuple[HumanAnswer, ...], msgspec.Meta(min_length=1)]
    multiple_choice_answer: str
    answer_type: str
    question_type: str


class Result(msgspec.Struct, gc=False):
    question_id: Id
    answer: str


class QuestionFile(msgspec.Struct):
    questions: list[Question]


class AnnotationFile(msgspec.Struct):
    annotations: list[Annotation]
    data_subtype: str | None = None


def read_split(split: str, question_file: Input, annotation_file: Input | None) -> pa.Table:
    content: Any = question_file.read_json(QuestionFile | list[Question])
    questions = content if isinstance(content, list) else content.questions
    ids = _distinct_ids(questions, question_file)
    asked = {
        "image_id": [str(question.image_id) for question in questions],
        "question": [question.question for question in questions],
        "choices": [question.multiple_choices for question in questions],
    }
    if annotation_file is None:
        return records(split, question_id=ids, **asked)

    by_id = {
        record.question_id: record for record in _read_annotations(annotation_file).annotations
    }
    _require_same_ids(ids, question_file, list(by_id), annotation_file)
    for question in questions:
        if (other := by_id[question.question_id].image_id) != question.image_id:
            raise InputError(
                f"question {question.question_id} is about picture {question.image_id} in "
                f"{question_file}, but about picture {other} in {annotation_file}"
            )
    return records(split, **asked, **_answer_columns([by_id[number] for number in ids]))


def read_results(annotation_file: Input, result_file: Input) -> tuple[pa.Table, list[str]]:
    """An annotation file as an answer table, and a result file's answers in the same order."""
    content = _read_annotations(annotation_file)
    annotations, split = content.annotations, content.data_subtype or annotation_file.location
    results = result_file.read_json(list[Result])
    ids = [record.question_id for record in annotations]
    _require_same_ids(ids, annotation_file, _distinct_ids(results, result_file), result_file)
    answers = {result.question_id: result.answer for result in results}
    return records(split, **_answer_columns(annotations)), [answers[number] for number in ids]


def _read_annotations(source: Input) -> AnnotationFile:
    content: Any = source.read_json(AnnotationFile | list[Annotation])
    content = AnnotationFile(content) if isinstance(content, list) else content
    _distinct_ids(content.annotations, source)
    return content


def _answer_columns(annotations: list[Annotation]) -> dict[str, list[Any]]:
    return {
        "question_id": [record.question_id for record in annotations],
        "answers": [[human.answer for human in record.answers] for record in annotations],
        "main_answer": [record.multiple_choice_answer for record in annotations],
        "answer_type": [record.answer_type for record in annotations],
        "question_type": [record.question_type for record in annotations],
    }


def _distinct_ids(entries: Sequence[Question | Annotation | Result], source: Input) -> list[int]:
    ids = [record.question_id for record in entries]
    if not ids:
        raise InputError(f"{source} holds no questions")
    if len(set(ids)) < len(ids):
        repeated = [number for number, count in Counter(ids).items() if count > 1]
        raise InputError(f"{source} repeats the question_id {some_of(repeated)}")
    return ids


def _require_same_ids(ids: list[int], source: Input, other_ids: list[int], other: Input) -> None:
    if missing := sorted(set(ids) - set(other_ids)):
        raise InputError(f"{other} lacks the question_id {some_of(missing)} of {source}")
    if unknown := sorted(set(other_ids) - set(ids)):
        raise InputError(f"{source} lacks the question_id {some_of(unknown)} of {other}")
