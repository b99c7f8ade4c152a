"""Show the run on one page: scores, curves, mistakes, and what the model attends to."""

from pathlib import Path

import pandas as pd

from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.evaluation.comparison import scored_answers
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.classifier import workspace_classifier
from vqa_pipeline.io.files import read_json, write_bytes
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.reports.gallery import Gallery
from vqa_pipeline.reports.report import make_report

OUT = Path("data/report.html")


def main() -> None:
    settings, store = EvaluateSettings.read(), FeatureStore("data/features")
    results = read_table(Path(f"data/results/{settings.split or 'test'}.parquet"))
    answers = results.to_pandas()
    if settings.split:
        truth = read_table(Path("data/tables/answers.parquet"))
        answers = scored_answers(results, truth, settings.split, settings.rule)
    listed = read_table(Path("data/images/pictures.parquet"))
    gallery = Gallery(listed, DatasetSettings.read(), not store.manifest.extractor.is_imported)
    scores, curve = (
        read_json(Path("metrics/accuracy.json"), dict),
        pd.read_csv("metrics/training.csv"),
    )
    page = make_report(workspace_classifier(), store, answers, scores, curve, gallery)
    write_bytes(OUT, page.encode())
    print(f"The report is {OUT}")


if __name__ == "__main__":
    run_stage("report", main)
