"""The tables that `prepare` makes of every source format. No later stage knows a format."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

_KEY = {"split": pa.string(), "question_id": pa.int64()}
_ASKED = {"image_id": pa.string(), "question": pa.string(), "choices": pa.list_(pa.string())}
_ANSWERED = {
    "answers": pa.list_(pa.string()),
    "main_answer": pa.string(),
    "answer_type": pa.string(),
    "question_type": pa.string(),
}
QUESTIONS, ANSWERS = pa.schema(_KEY | _ASKED), pa.schema(_KEY | _ANSWERED)
RECORDS = pa.schema(_KEY | _ASKED | _ANSWERED)  # what a format's reader returns
RECORDS_WITH_TEXT_IDS = RECORDS.set(1, pa.field("question_id", pa.string()))
PICTURES = pa.schema({"image_id": pa.string(), "listed_in": pa.string(), "name": pa.string()})
DESCRIBED = pa.schema([*PICTURES, ("key", pa.string()), ("held_out", pa.bool_())])
DESCRIPTIONS = pa.schema({"image_id": pa.string(), "description": pa.string()})
BOXES = pa.schema(
    {
        "file": pa.string(),
        "boxes_xyxy": pa.list_(pa.list_(pa.float32())),
        "labels": pa.list_(pa.string()),
    }
)


def records(split: str | Sequence[str], **columns: Sequence[Any]) -> pa.Table:
    """Rows of RECORDS. Columns left out are null, but a main answer is then the commonest."""
    count = len(columns["question_id"])
    columns["split"] = [split] * count if isinstance(split, str) else split
    columns.setdefault("answers", [[]] * count)
    if "main_answer" not in columns:
        columns["main_answer"] = [commonest(answers) for answers in columns["answers"]]
    schema = (
        RECORDS_WITH_TEXT_IDS if count and isinstance(columns["question_id"][0], str) else RECORDS
    )
    return pa.table({name: columns.get(name, pa.nulls(count)) for name in schema.names}, schema)


def join_records(tables: Sequence[pa.Table]) -> pa.Table:
    """If one table's ids are text, all become so."""
    if any(table["question_id"].type == pa.string() for table in tables):
        tables = [
            t.set_column(1, "question_id", t["question_id"].cast(pa.string())) for t in tables
        ]
    return pa.concat_tables(tables, promote_options="default")


def infer_answer_type(answer: str) -> str:
    """VQA's three types, for a data set that gives none."""
    if answer.lower() in ("yes", "no"):
        return "yes/no"
    return "number" if re.fullmatch(r"\d+(\.0*)?", answer) else "other"


def commonest(answers: Sequence[str]) -> str | None:
    if len(answers) < 3:
        return answers[0] if answers else None
    return Counter(answers).most_common(1)[0][0]
