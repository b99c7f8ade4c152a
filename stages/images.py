"""Find each picture's file and give it a key made of its content. Always runs."""

from pathlib import Path

import pyarrow as pa

from vqa_pipeline.datasets.picture_files import Pictures
from vqa_pipeline.datasets.picture_list import TABLES, keys_of, with_keys
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.files import read_json, replacing_folder
from vqa_pipeline.inputs import STAMPS
from vqa_pipeline.tables import read_table, write_table
from vqa_pipeline.vision.detector.settings import DetectorSettings

from .running import run_stage


def main() -> None:
    dataset = DatasetSettings.read()
    needs_files = read_json(STAMPS / "feature_source.json", str) != "files"
    pictures = with_keys(read_table(TABLES / "pictures.parquet"), dataset, needs_files)

    boxed, keys = read_table(TABLES / "boxes.parquet"), []
    if len(boxed):
        source = DetectorSettings.read().box_input("images", dataset)
        keys = keys_of(Pictures([source]), boxed["file"].to_pylist())

    with replacing_folder(Path("data/images")) as out:
        write_table(out / "pictures.parquet", pictures)
        write_table(out / "boxed.parquet", boxed.append_column("key", pa.array(keys, pa.string())))


if __name__ == "__main__":
    run_stage("images", main)
