"""Choose the answers that the model can give, and score them for each question."""

from pathlib import Path

import pyarrow as pa

from vqa_pipeline.io.parquet import read_table, require_run_splits, write_table
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.text.answers import frequent_answers, is_literal, soft_scores
from vqa_pipeline.text.settings import AnswerSettings


def main() -> None:
    settings = AnswerSettings.read()
    table = read_table(Path("data/tables/answers.parquet"))
    require_run_splits(table, read_yaml(PARAMS))
    literal = is_literal(table)
    kept, share = frequent_answers(table, settings)
    answer_ids, scores = soft_scores(table, kept, literal)
    targets = table.select(["split", "question_id"])
    targets = targets.append_column("answer_ids", answer_ids).append_column("scores", scores)

    write_table(Path("data/answers/vocabulary.parquet"), pa.table({"answer": kept}))
    write_table(Path("data/answers/targets.parquet"), targets)
    print(
        f"{len(kept):,} answers cover {share:.1%} of the questions in {', '.join(settings.splits)}"
    )


if __name__ == "__main__":
    run_stage("build_answers", main)
