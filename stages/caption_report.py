"""Show both captioners on one page: scores, curves, captions and Grad-CAM."""

from pathlib import Path

import pandas as pd

from vqa_pipeline.captioning.saved import load_with_plain
from vqa_pipeline.captioning.settings import DATA, CaptionSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.files import read_json, write_bytes
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.reports.caption_report import make_caption_report
from vqa_pipeline.reports.gallery import Gallery

OUT = DATA / "report.html"


def main() -> None:
    page = make_caption_report(
        load_with_plain(),
        FeatureStore(DATA / "features"),
        read_table(DATA / "results/captions.parquet").to_pandas(),
        read_json(Path("captioning/scores.json"), dict),
        (pd.read_csv("captioning/training.csv"), pd.read_csv(DATA / "plain_training.csv")),
        Gallery(read_table(DATA / "images/pictures.parquet"), CaptionSettings.read()),
    )
    write_bytes(OUT, page.encode())
    print(f"The report is {OUT}")


if __name__ == "__main__":
    run_stage("caption_report", main)
