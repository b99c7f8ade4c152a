"""Find each picture's file and give it a key made of its content. Always runs."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.datasets.appearance import appearance_table
from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.image_index import (
    TABLES,
    TO_DESCRIBE,
    keys_of,
    listed_pictures,
    with_keys,
)
from vqa_pipeline.datasets.schema import DESCRIBED
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.io.files import write_bytes
from vqa_pipeline.io.parquet import encode_table, read_table
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.pipeline.sources import resolve_sources

OUT = Path("data/images")


def main() -> None:
    for path, content in outputs().items():
        write_bytes(path, content)


def outputs() -> dict[Path, bytes]:
    dataset, source = DatasetSettings.read(), resolve_sources(read_yaml(PARAMS)).features
    listed = read_table(TABLES / "pictures.parquet")
    pictures = with_keys(listed, dataset, needs_files=source.reads_pictures)
    visible = (
        listed_pictures(pictures, dataset)
        if dataset.can_see_pictures(source.reads_pictures)
        else []
    )
    appearances = appearance_table(visible)

    boxed, keys = read_table(TABLES / "boxes.parquet"), []
    if len(boxed):
        place = DetectorSettings.read().box_input("images", dataset)
        keys = keys_of(Pictures([place]), boxed["file"].to_pylist())

    tables = {
        OUT / "pictures.parquet": pictures,
        OUT / "appearances.parquet": appearances,
        OUT / "boxed.parquet": boxed.append_column("key", pa.array(keys, pa.string())),
        TO_DESCRIBE / "captions.parquet": to_describe(listed, dataset),
    }
    return {path: encode_table(table) for path, table in tables.items()}


def to_describe(listed: pa.Table, dataset: DatasetSettings) -> pa.Table:
    """The pictures that the captioner is to describe, and which of them it must not learn from."""
    if ModelSettings.read().descriptions != "captions":
        return DESCRIBED.empty_table()
    asked = read_table(TABLES / "questions.parquet")
    held = asked.filter(pc.field("split").isin(["val", "test"]))["image_id"].combine_chunks()
    pictures = with_keys(listed, dataset, needs_files=True)
    return pictures.append_column("held_out", pc.is_in(pictures["image_id"], held))


if __name__ == "__main__":
    run_stage("images", main)
