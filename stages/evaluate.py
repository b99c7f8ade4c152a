"""Score the model, and write the result files."""

from pathlib import Path

import pandas as pd

from vqa_pipeline.batching.descriptions import given_descriptions
from vqa_pipeline.evaluation.printing import format_scores
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.files import replacing, replacing_folder, write_json
from vqa_pipeline.io.near_copies import workspace_appearances
from vqa_pipeline.io.parquet import read_side_by_side, write_table
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.runtime.device import choose_hardware

from .trained import trained_model

TABLES, RESULTS = Path("data/tables"), Path("data/results")


def main() -> None:
    settings = EvaluateSettings.read()
    model = trained_model()
    settings.require_held_out(model.manifest.train["splits"])
    table = read_side_by_side(TABLES / "questions.parquet", TABLES / "answers.parquet")
    hardware = choose_hardware(settings.precision)
    store, descriptions = FeatureStore("data/features"), given_descriptions(model.network.settings)
    evaluation = evaluate(
        model, table, store, settings, hardware, descriptions, workspace_appearances()
    )

    with replacing_folder(RESULTS) as out:
        for split, predictions in evaluation.predictions.items():
            write_table(out / f"{split}.parquet", predictions)
            key = "image_id" if settings.result_key == "image" else "question_id"
            results = predictions.select([key, "answer"]).rename_columns({key: settings.result_key})
            write_json(out / f"{split}.json", results.to_pylist(), indent=-1)
    write_json(Path("metrics/accuracy.json"), evaluation.summary)
    with replacing(Path("metrics/question_types.csv")) as partial:
        rows = list(evaluation.by_question_type.items())
        pd.DataFrame(rows, columns=["question_type", "accuracy"]).to_csv(partial, index=False)

    if evaluation.summary:
        print(format_scores(evaluation.summary))
    if "test" in evaluation.predictions:
        print(f"The test split's answers are in {RESULTS / 'test.json'}")


if __name__ == "__main__":
    run_stage("evaluate", main)
