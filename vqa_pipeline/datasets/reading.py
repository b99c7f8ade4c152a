"""A data set of any format, as the question, answer and picture tables."""

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.console import InputError, progress, some_of
from vqa_pipeline.datasets import own_table, visual_genome, vizwiz, vqa_json
from vqa_pipeline.datasets.schema import ANSWERS, PICTURES, QUESTIONS
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.hashes import hash_of
from vqa_pipeline.tables import splits_of


def read_dataset(settings: DatasetSettings) -> dict[str, pa.Table]:
    splits = progress(settings.splits(), "Reading questions", "files")
    table = pa.concat_tables(_read_file(settings, split) for split in splits)
    if "train" not in splits_of(table):
        raise InputError(f"{settings.required('train', 'questions')} has no training questions")
    if settings.holdout and "val" not in splits_of(table):
        table = _hold_out(table, settings.holdout)
    if settings.limit:
        table = _limit(table, settings.limit)

    # Sorted, so that reordering questions does not look like a change of pictures.
    pictures = table.group_by(PICTURES.names).aggregate([])
    pictures = pictures.sort_by([("listed_in", "ascending"), ("image_id", "ascending")])
    if settings.input("extra", "questions"):
        table = pa.concat_tables([table, _read_extra(settings, table)], promote_options="default")
    _require_consistent(table)
    return {
        "questions": table.select(QUESTIONS.names),
        "answers": table.select(ANSWERS.names),
        "pictures": pictures.select(PICTURES.names),
    }


def _read_file(settings: DatasetSettings, split: str) -> pa.Table:
    """One file's records, with the columns of the picture list beside them."""
    source = settings.required(split, "questions")
    if settings.format == "table":
        table = own_table.read_split(split, source, settings.columns)
    elif settings.format == "vizwiz":
        table = vizwiz.read_split(split, source)
    elif settings.format == "visual_genome":
        table = visual_genome.read_split(split, source)
    else:
        table = vqa_json.read_split(split, source, settings.input(split, "annotations"))
    table = table.append_column("name", table["image_id"])
    if settings.format == "table" and getattr(settings, split).images not in (
        None,
        settings.train.images,
    ):
        # Two folders may each have a 1.jpg.
        ids = pc.binary_join_element_wise(split, table["name"], ":")
        table = _with(table, "image_id", ids)
    return table.append_column("listed_in", pa.repeat(split, len(table)))


def _hold_out(table: pa.Table, share: float) -> pa.Table:
    """Move whole pictures to val. They are ranked by a hash, so new ones move few others."""
    ids = sorted(_pictures_of(table, "train"), key=hash_of)
    if len(ids) < 2:
        raise InputError("dataset.holdout needs questions about at least two training pictures")
    held = ids[: min(max(round(share * len(ids)), 1), len(ids) - 1)]
    moved = pc.and_(pc.equal(table["split"], "train"), pc.is_in(table["image_id"], pa.array(held)))
    print(f"{len(held):,} of the {len(ids):,} training pictures are held out as val")
    return _with(table, "split", pc.if_else(moved, "val", table["split"]))


def _limit(table: pa.Table, pictures: int) -> pa.Table:
    print(f"dataset.limit keeps the first {pictures:,} pictures of each split")
    return pa.concat_tables(
        table.filter(
            (pc.field("split") == split)
            & pc.field("image_id").isin(_pictures_of(table, split)[:pictures])
        )
        for split in splits_of(table)
    )


def _read_extra(settings: DatasetSettings, table: pa.Table) -> pa.Table:
    """`extra` is about training pictures alone. Those of val go to `extra_val`, test's nowhere."""
    split_of = dict.fromkeys(_pictures_of(table, "train"), "extra")
    split_of |= dict.fromkeys(_pictures_of(table, "val"), "extra_val")
    for image_id in _pictures_of(table, "test"):
        split_of.pop(image_id, None)
    questions, image_data = (
        settings.required("extra", role) for role in ("questions", "image_data")
    )
    return visual_genome.read_extra(questions, image_data, split_of)


def _require_consistent(table: pa.Table) -> None:
    for split in splits_of(table):
        rows = table.select(["split", "question_id", "main_answer"]).filter(
            pc.field("split") == split
        )
        counts = pc.value_counts(rows["question_id"])
        if repeated := counts.field(0).filter(pc.greater(counts.field(1), 1)).to_pylist():
            raise InputError(f"the {split} split repeats the question_id {some_of(repeated)}")
        if 0 < rows["main_answer"].null_count < len(rows):
            lacking = rows["question_id"].filter(rows["main_answer"].is_null()).to_pylist()
            raise InputError(f"the {split} split has answers, but not to {some_of(lacking)}")


def _pictures_of(table: pa.Table, split: str) -> list[str]:
    return pc.unique(table["image_id"].filter(pc.equal(table["split"], split))).to_pylist()


def _with(table: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)
