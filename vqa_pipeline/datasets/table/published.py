"""DAQUAR's and SLAKE's files as they were published, turned into the rows of a table."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Literal

import msgspec

from vqa_pipeline.datasets.table.files import Sheet
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import decode_text
from vqa_pipeline.io.limits import require_few_questions
from vqa_pipeline.io.resources import Input

PICTURE = re.compile("image[0-9]+")
# A question names its picture, as in "in the image3 ?", which must not become one of its words.
MENTION = re.compile(r"( (in|of|on))?( (the|this|th))? ?e?image[0-9]+")


class SlakeRow(msgspec.Struct):
    img_name: str
    question: str
    answer: str | int | float
    q_lang: Literal["en", "zh"]
    answer_type: str
    content_type: str


def slake(source: Input) -> Sheet:
    """English alone: the Chinese training questions are also about English test pictures."""
    listed = enumerate(source.read_json(list[SlakeRow]), start=1)
    english = [(n, row) for n, row in listed if row.q_lang == "en"]
    rows = [
        (f"item {n}", [row.img_name, row.question, row.answer, row.answer_type, row.content_type])
        for n, row in english
        if row.answer != ""
    ]
    if empty := len(english) - len(rows):
        print(f"{source}: {empty:,} of the English questions have no answer, and are left out")
    return Sheet(["image", "question", "answer", "answer_type", "question_type"], rows, True)


def daquar(source: Input, single_words: bool) -> Sheet:
    """A line with the question, then one with its answer. Commas part the members of a set."""
    text = io.StringIO(decode_text(source.read_bytes(), source), newline=None)
    lines = [(n, " ".join(line.split())) for n, line in enumerate(text, start=1) if line.strip()]
    require_few_questions(len(lines) // 2, source)
    rows = []
    for (n, question), (_, answer) in zip(lines[::2], [*lines[1::2], (0, "")], strict=False):
        if not (named := PICTURE.findall(question)):
            raise InputError(f"{source}, line {n}, should be a question that names its imageN")
        if not answer or PICTURE.search(answer):
            raise InputError(f"{source}, line {n}, is a question with no answer below it")
        if not (single_words and "," in answer):
            asked = re.sub(r" \?$", "?", MENTION.sub("", question))
            rows.append((f"line {n}", [named[-1], asked, answer]))
    return Sheet(["image", "question", "answer"], rows)


SHEETS: dict[str, Callable[[Input], Sheet]] = {
    "slake": slake,
    "daquar": partial(daquar, single_words=False),
    "daquar_single": partial(daquar, single_words=True),
}
