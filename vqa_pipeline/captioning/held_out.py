"""The training pictures that a captioner must not see, because some score depends on them."""

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.datasets.picture_files import folded_stem, number_in


def pictures_to_leave_out(captions: pa.Table, pictures: pa.Table, described: pa.Table) -> list[str]:
    """Those of the captions' own val and test, and those that VQA holds out among `described`.

    VQA's copy may have been resized, or lie behind an address, so its name or number counts too.
    """

    def of(splits: list[str]) -> pa.Table:
        ids = captions.filter(pc.field("split").isin(splits))["image_id"]
        return pictures.filter(pc.field("image_id").isin(pc.unique(ids)))

    held = described.filter(pc.field("held_out"))
    keys = {*of(["val", "test"])["key"].to_pylist(), *held["key"].to_pylist()}
    names = {_file_stem(name) for name in held["name"].to_pylist()}
    numbers = dict(
        zip(*(captions[name].to_pylist() for name in ("image_id", "number")), strict=True)
    )
    return [
        row["image_id"]
        for row in of(["train"]).to_pylist()
        if row["key"] in keys
        or names & {_file_stem(row["name"]), number_in(row["name"]), str(numbers[row["image_id"]])}
    ]


def _file_stem(name: str) -> str:
    return folded_stem(name).rpartition("/")[2]
