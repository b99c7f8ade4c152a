"""The tables that `prepare` makes of every source format. No later stage knows a format."""

import pyarrow as pa

QUESTIONS = pa.schema(
    {
        "split": pa.string(),
        "question_id": pa.int64(),
        "image_id": pa.string(),
        "question": pa.string(),
    }
)
ANSWERS = pa.schema(
    {
        "split": pa.string(),
        "question_id": pa.int64(),
        "answers": pa.list_(pa.string()),
        "main_answer": pa.string(),
        "answer_type": pa.string(),
        "question_type": pa.string(),
    }
)
PICTURES = pa.schema({"image_id": pa.string(), "listed_in": pa.string()})
BOXES = pa.schema(
    {
        "file": pa.string(),
        "boxes_xyxy": pa.list_(pa.list_(pa.float32())),
        "labels": pa.list_(pa.string()),
    }
)
