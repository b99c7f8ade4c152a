"""Score the model, and write the result files."""

from pathlib import Path

import pandas as pd

from vqa_pipeline.evaluation.printing import format_scores
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.classifier import workspace_classifier
from vqa_pipeline.io.files import write_bytes, write_json
from vqa_pipeline.io.near_copies import workspace_appearances
from vqa_pipeline.io.parquet import read_side_by_side, write_table
from vqa_pipeline.pipeline.runner import run_stage

TABLES, RESULTS = Path("data/tables"), Path("data/results")


def main() -> None:
    settings = EvaluateSettings.read()
    answerer, store = workspace_classifier(settings.precision), FeatureStore("data/features")
    settings.require_held_out(answerer.trained_splits)
    table = read_side_by_side(TABLES / "questions.parquet", TABLES / "answers.parquet")
    evaluation = evaluate(answerer, table, store, settings, workspace_appearances())

    unanswered = table[:0].select(["question_id", "image_id", "question", "main_answer"])
    unanswered = unanswered.rename_columns({"main_answer": "answer"})
    key = "image_id" if settings.result_key == "image" else "question_id"
    for split in ("val", "test"):  # DVC needs every output, so these may be empty
        predictions = evaluation.predictions.get(split, unanswered)
        write_table(RESULTS / f"{split}.parquet", predictions)
        results = predictions.select([key, "answer"]).rename_columns({key: settings.result_key})
        write_json(RESULTS / f"{split}.json", results.to_pylist(), indent=-1)
    write_json(Path("metrics/accuracy.json"), evaluation.summary)
    types = pd.DataFrame(evaluation.by_question_type.items(), columns=["question_type", "accuracy"])
    write_bytes(Path("metrics/question_types.csv"), types.to_csv(index=False).encode())

    if evaluation.summary:
        print(format_scores(evaluation.summary))
    if "test" in evaluation.predictions:
        print(f"The test split's answers are in {RESULTS / 'test.json'}")


if __name__ == "__main__":
    run_stage("evaluate", main)
