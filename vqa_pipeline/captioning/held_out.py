"""The training pictures that a captioner must not see, because some score depends on them."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.datasets.image_names import coco_number, folded_stem
from vqa_pipeline.io.near_copies import group_copies


def pictures_to_leave_out(
    captions: pa.Table, pictures: pa.Table, described: pa.Table, appearances: Mapping[str, bytes]
) -> list[str]:
    """Those of the captions' own val and test, and those that VQA holds out among `described`.

    A copy may have been resized, or lie behind an address, so it is not known by its key alone.
    `appearances` are by key.
    """

    def of(splits: list[str]) -> list[dict[str, str]]:
        ids = captions.filter(pc.field("split").isin(splits))["image_id"]
        return pictures.filter(pc.field("image_id").isin(pc.unique(ids))).to_pylist()

    held = described.filter(pc.field("held_out")).to_pylist()
    scored = [*of(["val", "test"]), *held]
    marks = {mark for row in scored for mark in (row["key"], coco_number(row["name"])) if mark}
    groups = dict(zip(appearances, group_copies(list(appearances.values())), strict=True))
    scored_groups = {groups[row["key"]] for row in scored if row["key"] in groups}
    marks |= {key for key, group in groups.items() if group in scored_groups}
    names = {_file_stem(row["name"]) for row in held}  # which are numbers in VQA's own files
    numbers = dict(
        zip(captions["image_id"].to_pylist(), captions["number"].to_pylist(), strict=True)
    )

    def is_scored(row: dict[str, str]) -> bool:
        number = coco_number(row["name"])
        known_as = {_file_stem(row["name"]), number, str(numbers[row["image_id"]])}
        return row["key"] in marks or number in marks or not names.isdisjoint(known_as)

    return [row["image_id"] for row in of(["train"]) if is_scored(row)]


def _file_stem(name: str) -> str:
    return folded_stem(name).rpartition("/")[2]
