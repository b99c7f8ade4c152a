"""A data set of any format, as the question, answer and picture tables."""

import pyarrow as pa

from vqa_pipeline.console import progress
from vqa_pipeline.datasets import vqa_json
from vqa_pipeline.datasets.schema import PICTURES
from vqa_pipeline.datasets.settings import DatasetSettings


def read_dataset(settings: DatasetSettings) -> dict[str, pa.Table]:
    settings.required("train", "questions")
    parts = [
        vqa_json.read_split(
            split, settings.required(split, "questions"), settings.input(split, "annotations")
        )
        for split in progress(settings.splits(), "Reading questions", "splits")
    ]
    questions, answers = (pa.concat_tables(tables) for tables in zip(*parts, strict=True))
    # Sorted, so that reordering questions does not look like a change of pictures.
    pictures = questions.group_by(["image_id", "split"]).aggregate([])
    pictures = pictures.sort_by([("split", "ascending"), ("image_id", "ascending")])
    pictures = pa.table([pictures["image_id"], pictures["split"]], schema=PICTURES)
    return {"questions": questions, "answers": answers, "pictures": pictures}
