"""Turn every question into a fixed number of word ids."""

from pathlib import Path

import pyarrow as pa

from vqa_pipeline.console import exit_on_error, progress
from vqa_pipeline.tables import read_table, write_table
from vqa_pipeline.text.settings import QuestionSettings
from vqa_pipeline.text.tokens import encode


def main() -> None:
    max_tokens = QuestionSettings.read().max_tokens
    table = read_table(Path("data/tables/questions.parquet"))
    words = read_table(Path("data/vocab/words.parquet"))["word"].to_pylist()
    questions = progress(table["question"].to_pylist(), "Encoding", "questions")
    token_ids = encode(questions, words, max_tokens)
    column = pa.FixedSizeListArray.from_arrays(token_ids.ravel(), max_tokens)
    encoded = table.drop_columns("question").append_column("token_ids", column)
    write_table(Path("data/encoded_questions.parquet"), encoded)


if __name__ == "__main__":
    exit_on_error(main)
