"""The list of pictures to extract: each id with its file and the key of its content."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.console import InputError, some_of
from vqa_pipeline.datasets.picture_files import PictureFolder
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.tables import read_table

COLUMNS = ("image_id", "listed_in", "file", "key")


def locate_pictures(tables: Path, settings: DatasetSettings) -> pa.Table:
    listed = read_table(tables / "pictures.parquet")
    found: dict[str, tuple[str, str, str, str]] = {}
    for split in pc.unique(listed["listed_in"]).to_pylist():
        folder = PictureFolder(settings.required(split, "images"))
        ids = listed.filter(pc.field("listed_in") == split)["image_id"].to_pylist()
        files = folder.find_numbered(ids)
        if absent := [image_id for image_id in ids if image_id not in files]:
            questions = read_table(tables / "questions.parquet")
            affected = questions.filter(pc.field("image_id").isin(absent))["question_id"]
            raise InputError(
                f"{folder.source} lacks the picture {some_of(absent)}, "
                f"which the question {some_of(affected.to_pylist())} asks about"
            )
        for (image_id, file), key in zip(
            files.items(), folder.keys(list(files.values())), strict=True
        ):
            _, first_split, _, first_key = found.setdefault(image_id, (image_id, split, file, key))
            if first_key != key:
                raise InputError(
                    f"the id {image_id} stands for one picture in dataset.{first_split}.images "
                    f"and for another in dataset.{split}.images"
                )
    return pa.table(dict(zip(COLUMNS, zip(*found.values(), strict=True), strict=True)))
