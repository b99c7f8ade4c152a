"""Turn the data set, and the detector's boxes, into Parquet tables."""

from pathlib import Path

from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.captions import read_descriptions
from vqa_pipeline.datasets.coco_boxes import read_boxes
from vqa_pipeline.datasets.schema import BOXES
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.pipeline.sources import resolve_sources
from vqa_pipeline.pipeline.stamps import read_stamp


def main() -> None:
    dataset, boxes = DatasetSettings.read(), resolve_sources(read_yaml(PARAMS)).files["boxes"]()
    tables = read_dataset(dataset, read_stamp("prepare")["copies"])
    tables["boxes"] = read_boxes(*boxes) if boxes else BOXES.empty_table()
    descriptions = read_descriptions(dataset, tables["pictures"])
    for name, table in tables.items():
        write_table(Path(f"data/tables/{name}.parquet"), table)
    # Labels are in the feature store, but DVC needs an output for each model.descriptions.
    for source, table in {"file": descriptions, "labels": descriptions[:0]}.items():
        write_table(Path("data/descriptions", source, "descriptions.parquet"), table)
    print(f"{len(tables['questions']):,} questions about {len(tables['pictures']):,} pictures")


if __name__ == "__main__":
    run_stage("prepare", main)
