"""A question's answers in a user's table, by what dataset.columns.several_answers says of them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from vqa_pipeline.datasets.settings import Columns
from vqa_pipeline.datasets.table.cells import NUMBER, text_of, texts_of
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.text.normalise import fold

NUMBERS_IN_TEXT = re.compile(rf"\[\s*{NUMBER}(\s*,\s*{NUMBER})*\s*\]")
SAY_WHICH = (
    "Set dataset.columns.several_answers to votes (of several people), alternatives (any is "
    "right), set (all are needed) or one (a single answer, as written)"
)


def answers_in(cells: Sequence[Any], columns: Columns, format_has_lists: bool) -> list[str]:
    kind = columns.several_answers
    if kind == "one":
        answers = [text for text in map(_whole, cells) if text]
        if len(answers) > 1:
            raise InputError(
                "there are several answers, but dataset.columns.several_answers is one"
            )
        return answers
    separator = columns.answer_separator or ("," if kind == "set" else None)
    cells = cells if format_has_lists else [_with_numbers_parsed(cell, kind) for cell in cells]
    answers = [text for cell in cells for text in texts_of(cell, separator) if text]
    if kind is None and len(answers) > 1 and len(set(map(fold, answers))) > 1:
        raise InputError(f"there are several answers ({some_of(answers)}). {SAY_WHICH}")
    return [", ".join(answers)] if kind == "set" and answers else answers


def _whole(cell: Any) -> str:
    if not isinstance(cell, list):
        return text_of(cell)
    return text_of(json.dumps(cell, ensure_ascii=False, default=str)) if cell else ""


def _with_numbers_parsed(cell: Any, kind: str | None) -> Any:
    """In a CSV file, `[4, 9, 4]` may be three people's counts, or a sequence, or part of a box."""
    if not (isinstance(cell, str) and NUMBERS_IN_TEXT.fullmatch(cell.strip())):
        return cell
    if kind is None and "," in cell:
        raise InputError(f"{cell:.60} may be one answer or several. {SAY_WHICH}")
    if kind == "votes" and cell.count(",") == 1:
        raise InputError(
            f"{cell:.60} may be two votes or an interval. Put quotes round each vote, or set "
            "dataset.columns.several_answers to one"
        )
    return re.findall(NUMBER, cell) if kind else cell
