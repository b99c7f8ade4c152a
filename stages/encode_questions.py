"""Turn every question into a fixed number of word ids."""

from pathlib import Path

from vqa_pipeline.io.parquet import read_table, with_token_ids, write_table
from vqa_pipeline.io.progress import progress
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.text.settings import QuestionSettings
from vqa_pipeline.text.tokens import PAD, encode


def main() -> None:
    max_tokens = QuestionSettings.read().max_tokens
    table = read_table(Path("data/tables/questions.parquet"))
    vocabulary = read_table(Path("data/vocab/words.parquet"))
    words, rule = vocabulary["word"].to_pylist(), vocabulary.schema.metadata[b"tokeniser"].decode()
    questions = progress(table["question"].to_pylist(), "Encoding", "questions")
    token_ids = encode(questions, words, max_tokens + 1, rule)  # one more shows which are cut
    encoded = with_token_ids(table.drop_columns("question"), token_ids[:, :-1])
    write_table(Path("data/encoded_questions.parquet"), encoded)
    cut = (token_ids[:, -1] != PAD).sum()
    print(f"{cut:,} of {len(table):,} questions are cut to questions.max_tokens ({max_tokens})")


if __name__ == "__main__":
    run_stage("encode_questions", main)
