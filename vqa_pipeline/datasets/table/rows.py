"""A user's own table of pictures, questions and answers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from vqa_pipeline.datasets.schema import commonest, infer_answer_type, records
from vqa_pipeline.datasets.settings import Columns
from vqa_pipeline.datasets.table.answers import answers_in
from vqa_pipeline.datasets.table.cells import PICTURE_COLUMN, picture_name, plain_name, text_of
from vqa_pipeline.datasets.table.files import FormattedCell, Sheet, read_sheet
from vqa_pipeline.datasets.table.split_column import find_split_column, split_named
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import as_list

# The names that a column is known by when dataset.columns gives none.
USUAL_NAMES = {
    "image": PICTURE_COLUMN,
    "question": r"question",
    "answers": r"answers?|answers?[._]?[0-9]+",
    "split": r"split",
    "answer_type": r"answer_type",
    "question_type": r"question_type",
    "question_id": None,  # it need not be unique, so it is read only when asked for
}
NO_SPLIT_COLUMN = "set dataset.columns.split to false if no column gives the split"
WHOLE_NUMBER = re.compile("0|[1-9][0-9]{0,17}")


def read_split(split: str, source: Input, columns: Columns) -> pa.Table:
    return read_rows(split, _read_sheet(source, columns), source, columns)


def read_rows(split: str, sheet: Sheet, source: Input, columns: Columns) -> pa.Table:
    """Rows go to the split that their own column names, or else to `split`."""
    positions = _find_columns(sheet.header, source, columns, needs_answers=split != "test")
    if "split" not in positions and columns.split is None:
        taken = [position for found in positions.values() for position in found]
        remedy = (
            f"Name a column of train, val and test in dataset.columns.split, or {NO_SPLIT_COLUMN}"
        )
        if found := find_split_column(sheet, taken, split, source, remedy):
            positions["split"] = found
    table: dict[str, list[Any]] = defaultdict(list)
    first_places: dict[tuple[str, bool], str] = {}  # of each split's rows with and without answers
    for place, row in sheet.rows:
        try:
            cells = {
                role: [row[p] for p in found if p < len(row)] for role, found in positions.items()
            }
            record = _parse_row(cells, split, columns, sheet.has_lists)
        except InputError as error:
            raise InputError(f"{source}, {place}: {error}") from None
        if record:
            record.setdefault("question_id", len(table["question_id"]) + 1)
            first_places.setdefault((record["split"], bool(record["answers"])), place)
            for name, value in record.items():
                table[name].append(value)
    if not table:
        raise InputError(f"{source} holds no questions")
    for (name, has_answers), place in first_places.items():
        if not has_answers and (name != "test" or (name, True) in first_places):
            raise InputError(
                f"{source}, {place}: there is no answer. Only a whole test split may go without"
            )
    if any(isinstance(own, str) for own in table["question_id"]):
        table["question_id"] = list(map(str, table["question_id"]))
    return records(**table)


def read_unanswered(
    source: Input, columns: Columns, reserved: Sequence[str]
) -> tuple[list[dict[str, str]], list[str], list[str]]:
    """Every row as text, and each one's picture and question. No column may be named `reserved`."""
    sheet = _read_sheet(source, columns)
    positions = _find_columns(sheet.header, source, columns, False, "--{}-column")
    names = [name or f"column_{n}" for n, name in enumerate(sheet.header, start=1)]
    if twice := [name for name in names if [*names, *reserved].count(name) > 1]:
        raise InputError(f"{source} has a column {twice[0]}, which the result would have twice")
    rows, pictures, questions = [], [], []
    for place, row in sheet.rows:
        cells = [*row, *[None] * len(sheet.header)]
        try:
            picture, question = (
                text_of(cells[positions[role][0]]) for role in ("image", "question")
            )
            if not picture:
                raise InputError("there is no image")
        except InputError as error:
            raise InputError(f"{source}, {place}: {error}") from None
        rows.append(dict(zip(names, map(_shown, cells), strict=False)))
        pictures.append(picture_name(picture))
        questions.append(question)
    if not rows:
        raise InputError(f"{source} holds no questions")
    # Some writers end every row with a separator.
    kept = [name for name in names if name in sheet.header or any(one[name] for one in rows)]
    rows = [{name: one[name] for name in kept} for one in rows]
    return rows, pictures, questions


def _read_sheet(source: Input, columns: Columns) -> Sheet:
    def is_header(names: Sequence[str]) -> bool:
        return all(_positions(names, role, columns) for role in ("image", "question"))

    return read_sheet(source, is_header)


def _shown(cell: Any) -> str:
    """A cell that is only passed on, and so may hold anything."""
    if isinstance(cell, FormattedCell) and re.fullmatch("0+", cell.number_format):
        return _shown(cell.value).zfill(len(cell.number_format))
    value = cell.value if isinstance(cell, FormattedCell) else cell
    return text_of(value if isinstance(value, str | int | float | None) else str(value))


def _positions(header: Sequence[str], role: str, columns: Columns) -> list[int]:
    if getattr(columns, role) is False:
        return []
    given = [re.escape(plain_name(name)) for name in as_list(getattr(columns, role))]
    pattern = "|".join(given) or USUAL_NAMES[role]
    return [
        p for p, name in enumerate(header) if pattern and re.fullmatch(pattern, plain_name(name))
    ]


def _find_columns(
    header: Sequence[str],
    source: Input,
    columns: Columns,
    needs_answers: bool,
    option: str = "dataset.columns.{}",
) -> dict[str, list[int]]:
    positions = {role: _positions(header, role, columns) for role in USUAL_NAMES}
    for role, found in positions.items():
        given = as_list(getattr(columns, role))
        is_needed = role in ("image", "question") or (needs_answers if role == "answers" else given)
        if is_needed and len(found) < max(1, len(given)):
            raise InputError(
                f"{source} has no column {' and '.join(given) or role}. Its columns are "
                f"{some_of(header, 12) or 'none'}; name the right one in {option.format(role)}"
            )
        if len(found) > 1 and role != "answers":
            raise InputError(
                f"{source} has several columns for the {role} "
                f"({', '.join(header[p] for p in found)}); name one in {option.format(role)}"
            )
    return {role: found for role, found in positions.items() if found}


def _parse_row(
    cells: dict[str, list[Any]], split: str, columns: Columns, has_lists: bool
) -> dict[str, Any]:
    answers = answers_in(cells.pop("answers", []), columns, has_lists)
    texts = {role: text_of(values[0]) if values else "" for role, values in cells.items()}
    if not answers and not any(texts.values()):
        return {}
    for role in ("image", "question", "split", "question_id"):
        if texts.get(role) == "":
            raise InputError(f"there is no {role}")
    try:
        split = split_named(texts.get("split", split), split)
    except InputError as error:
        raise InputError(f"{error}. Mend the cell, or {NO_SPLIT_COLUMN}") from None
    usual_answer = commonest(answers) or ""
    record = {
        "split": split,
        "image_id": picture_name(texts["image"]),
        "question": texts["question"],
        "answers": answers,
        "answer_type": texts.get("answer_type", infer_answer_type(usual_answer)).lower() or None,
        "question_type": texts.get("question_type", "").lower() or None,
    }
    if "question_id" in texts:
        # An id must come out as it went in, so that the results can be joined to the table.
        was_text = has_lists and isinstance(cells["question_id"][0], str)
        is_number = not was_text and WHOLE_NUMBER.fullmatch(texts["question_id"])
        return record | {"question_id": (int if is_number else str)(texts["question_id"])}
    return record
