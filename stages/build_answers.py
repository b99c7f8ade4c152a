"""Choose the answers that the model can give, and score them for each question."""

from pathlib import Path

import pyarrow as pa

from vqa_pipeline.console import InputError
from vqa_pipeline.files import replacing_folder
from vqa_pipeline.tables import answered, read_table, write_table
from vqa_pipeline.text.answers import count_answers, is_literal, soft_scores
from vqa_pipeline.text.settings import AnswerSettings

from .running import run_stage


def main() -> None:
    settings = AnswerSettings.read()
    table = read_table(Path("data/tables/answers.parquet"))
    literal = is_literal(table)
    counts = count_answers(answered(table, settings.splits, "answers.splits"), literal)
    kept = {answer: count for answer, count in counts.items() if count >= settings.min_count}
    if not kept:
        raise InputError(
            f"answers.min_count is {settings.min_count}, but the commonest answer occurs "
            f"{max(counts.values())} times"
        )
    answer_ids, scores = soft_scores(table, list(kept), literal)
    targets = table.select(["split", "question_id"])
    targets = targets.append_column("answer_ids", answer_ids).append_column("scores", scores)

    with replacing_folder(Path("data/answers")) as out:
        write_table(out / "vocabulary.parquet", pa.table({"answer": list(kept)}))
        write_table(out / "targets.parquet", targets)
    share = sum(kept.values()) / counts.total()
    print(
        f"{len(kept):,} answers cover {share:.1%} of the questions in {', '.join(settings.splits)}"
    )


if __name__ == "__main__":
    run_stage("build_answers", main)
