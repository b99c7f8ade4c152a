"""Turn the data set, and the detector's boxes, into Parquet tables."""

from pathlib import Path
from typing import Any

from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.captions import read_descriptions
from vqa_pipeline.datasets.coco_boxes import read_boxes
from vqa_pipeline.datasets.scenes.files import write_scenes
from vqa_pipeline.datasets.schema import BOXES
from vqa_pipeline.datasets.settings import SCENES, DatasetSettings
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.io.files import read_json, replacing_folder
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.io.resources import STAMPS, check_stamp
from vqa_pipeline.pipeline.runner import run_stage


def main() -> None:
    dataset, detector = DatasetSettings.read(), DetectorSettings.read()
    if dataset.format == "scenes":
        with replacing_folder(SCENES) as folder:
            write_scenes(folder, dataset.scenes)

    copies: Any = read_json(STAMPS / "copies.json", object)
    tables = read_dataset(dataset, copies) | {"boxes": BOXES.empty_table()}
    descriptions = read_descriptions(dataset, tables["pictures"])
    check_stamp("questions", dataset.question_files())
    if read_json(STAMPS / "detector_source.json", object) == "train":
        tables["boxes"] = read_boxes(detector.box_input("annotations", dataset))
        check_stamp("boxes", detector.box_files(dataset))

    with replacing_folder(Path("data/tables")) as folder:
        for name, table in tables.items():
            write_table(folder / f"{name}.parquet", table)
    # Labels are in the feature store, but DVC needs an output for each model.descriptions.
    for source, table in {"file": descriptions, "labels": descriptions[:0]}.items():
        with replacing_folder(Path("data/descriptions", source)) as folder:
            write_table(folder / "descriptions.parquet", table)
    if dataset.format != "scenes":
        with replacing_folder(SCENES) as folder:
            (folder / "unused").touch()  # DVC wants every output, and warns of an empty one
    print(f"{len(tables['questions']):,} questions about {len(tables['pictures']):,} pictures")


if __name__ == "__main__":
    run_stage("prepare", main)
