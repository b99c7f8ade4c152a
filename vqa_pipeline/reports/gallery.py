"""Choosing the questions that a page shows, and finding their pictures."""

from collections import Counter
from functools import cache
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.image_index import PictureHomes, read_picture
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.images import decode_picture

SIDE = 400


class Gallery:
    """Those pictures that are on this machine, as they were extracted. It downloads nothing."""

    def __init__(self, listed: pa.Table, dataset: PictureHomes, has_keys: bool = True) -> None:
        """The pictures of imported features were never hashed, and so have no keys to check."""
        self.listed, self.has_keys = listed, has_keys
        self._files = cache(lambda split: Pictures(dataset.images(split), dataset.numbers_pictures))

    def picture(self, image_id: str) -> Image.Image | None:
        row = self.listed.filter(pc.field("image_id") == image_id).to_pylist()[0]
        try:
            files = self._files(row["listed_in"])
            if all(source.is_here for source in files.sources):
                return decode_picture(
                    read_picture(files, row["name"], row["key"] if self.has_keys else None)
                )
        except InputError:  # never here, or since deleted or replaced
            pass
        return None


def varied(rows: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    """A seeded draw that takes the answer types in turn, and no picture twice if it can."""
    rows = rows.sample(frac=1, random_state=0)
    repeats = rows.groupby("image_id").cumcount()
    kinds = rows["answer_type"].fillna("") if "answer_type" in rows else 0 * repeats
    turns = rows.groupby([repeats, kinds]).cumcount()
    order = pd.DataFrame({"repeat": repeats, "turn": turns}).sort_values(
        ["repeat", "turn"], kind="stable"
    )
    return rows.loc[order.index[:count]].to_dict("records")


def human_answers(row: dict[str, Any]) -> list[tuple[str, int]]:
    return Counter(row.get("human_answers", ())).most_common(4)
