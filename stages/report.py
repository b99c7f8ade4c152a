"""Show the run on one page: scores, curves, mistakes, and what the model attends to."""

from pathlib import Path

import pandas as pd

from vqa_pipeline.batching.descriptions import given_descriptions
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.evaluation.comparison import scored_answers
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.files import read_json, replacing
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.reports.gallery import Gallery
from vqa_pipeline.reports.report import make_report

from .trained import trained_model

OUT = Path("data/report.html")


def main() -> None:
    settings, answers = EvaluateSettings.read(), None
    results = Path(f"data/results/{settings.split or 'test'}.parquet")
    if settings.split:
        truth = read_table(Path("data/tables/answers.parquet"))
        answers = scored_answers(read_table(results), truth, settings.split, settings.rule)
    elif results.exists():
        answers = read_table(results).to_pandas()
    model = trained_model()
    page = make_report(
        model,
        FeatureStore("data/features"),
        answers,
        read_json(Path("metrics/accuracy.json"), dict),
        pd.read_csv("metrics/training.csv"),
        Gallery(
            read_table(Path("data/images/pictures.parquet")),
            DatasetSettings.read(),
            model.manifest.extractor.kind,
        ),
        given_descriptions(model.network.settings),
    )
    with replacing(OUT) as partial:
        partial.write_text(page, encoding="utf-8")
    print(f"The report is {OUT}")


if __name__ == "__main__":
    run_stage("report", main)
