"""An Answerer's answers and scores, beside the controls that say what they are worth."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.answerer import Answerer, Seen
from vqa_pipeline.evaluation.controls import with_wrong_pictures
from vqa_pipeline.evaluation.question_only import question_only
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.io.parquet import answered, has_answers, in_splits, splits_of
from vqa_pipeline.text.answers import count_answers, is_literal


@dataclass
class Evaluation:
    summary: dict[str, Any] = field(default_factory=dict)
    by_question_type: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, pa.Table] = field(default_factory=dict)  # by split


def evaluate(
    answerer: Answerer,
    table: pa.Table,
    seen: Seen,
    settings: EvaluateSettings,
    appearances: Mapping[str, bytes],
    answer_test: bool = True,
) -> Evaluation:
    """Score `settings.split`, and answer the test split if there is one."""
    evaluation, literal = Evaluation(), is_literal(table)

    def answer_split(split: str, rows: pa.Table) -> list[str]:
        answers = answerer.best(rows, seen)
        asked = rows.select(["question_id", "image_id", "question"])
        evaluation.predictions[split] = asked.append_column("answer", pa.array(answers))
        return answers

    if split := settings.split:
        rows = answered(table, [split], "evaluate.split")
        scorer = Scorer(rows, settings.rule, literal)
        accuracies = scorer.each(answer_split(split, rows))
        evaluation.by_question_type = scorer.by("question_type", accuracies)
        evaluation.summary = summary = scorer.summarise(accuracies, split)
        caveats, commonest = answerer.caveats(rows, seen, appearances), answerer.commonest_answer
        if shuffled := with_wrong_pictures(rows, seen, settings.seed):
            summary["shuffled_images"] = scorer.overall(answerer.best(shuffled, seen))
        if taught := [s for s in answerer.trained_splits if s != split and has_answers(table, s)]:
            training = in_splits(table, taught, "")
            summary["question_only"] = scorer.overall(question_only(training, rows, literal))
            commonest = commonest or count_answers(training, literal).most_common(1)[0][0]
        if commonest is not None:
            summary["prior"] = scorer.overall([commonest] * len(rows))
        summary |= caveats
        if is_all_trained_on(caveats, len(rows)):
            summary["split"] += " (trained on)"
    if answer_test and split != "test" and "test" in splits_of(table):
        answer_split("test", in_splits(table, ["test"], "dataset"))
    return evaluation


def is_all_trained_on(caveats: Mapping[str, Any], questions: int) -> bool:
    answered = questions - caveats.get("skipped_questions", 0)
    return 0 < answered == caveats.get("questions_also_in_training")
