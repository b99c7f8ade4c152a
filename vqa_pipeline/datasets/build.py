"""A data set of any format, as the question, answer and picture tables."""

import re
from collections.abc import Sequence
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.datasets import visual_genome, vizwiz, vqa
from vqa_pipeline.datasets.schema import ANSWERS, PICTURES, QUESTIONS, join_records
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.datasets.splits import held_out
from vqa_pipeline.datasets.table import published
from vqa_pipeline.datasets.table.rows import read_rows, read_split
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.io.limits import MAX_TEXT_LENGTH, require_few_questions
from vqa_pipeline.io.parquet import splits_of
from vqa_pipeline.io.progress import progress
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import as_list

COCO_NAME = re.compile(r"mscoco|(\b|coco_)(train|val)201[47]|^0{6}[0-9]{6}\b", re.IGNORECASE)


def read_dataset(
    settings: DatasetSettings, copies: Sequence[Sequence[str]] | None = ()
) -> dict[str, pa.Table]:
    """`copies` are the groups of pictures that dataset.holdout keeps together."""
    table = read_questions(settings)
    if settings.holdout and (pictures := pictures_to_divide(table)):
        if copies is None or not {name for some in copies for name in some} <= set(pictures):
            raise InputError("the dataset section changed after the sources stage; run `dvc repro`")
        held = held_out(pictures, settings.holdout, "dataset.holdout needs questions about", copies)
        moved = pc.and_(
            pc.equal(table["split"], "train"), pc.is_in(table["image_id"], pa.array(held))
        )
        table = _with(table, "split", pc.if_else(moved, "val", table["split"]))
    if settings.limit:
        table = _limit(table, settings.limit)

    # Sorted, so that reordering questions does not look like a change of pictures.
    pictures = table.group_by(PICTURES.names).aggregate([])
    pictures = pictures.sort_by([("listed_in", "ascending"), ("image_id", "ascending")])
    if settings.input("extra", "questions"):
        table = join_records([table, _read_extra(settings, table)])
    _require_consistent(table)
    own = {"literal": "true", "several_answers": settings.columns.several_answers or "one"}
    notes = (own if settings.is_table else {}) | _collection(settings, pictures)
    return {
        "questions": table.select(QUESTIONS.names),
        "answers": table.select(ANSWERS.names).replace_schema_metadata(notes or None),
        "pictures": pictures.select(PICTURES.names),
    }


def _collection(settings: DatasetSettings, pictures: pa.Table) -> dict[str, str]:
    """Where the pictures come from, if names show it: a pretrained network may have seen them."""
    if settings.format == "visual_genome":
        return {"pictures_from": "visual_genome"}
    places = (as_list(split.images) for split in (settings.train, settings.val, settings.test))
    is_official = any(map(COCO_NAME.search, [*chain(*places), settings.train.questions or ""]))
    are_most = 2 * sum(bool(COCO_NAME.search(n)) for n in pictures["name"].to_pylist()) > len(
        pictures
    )
    is_coco = settings.format != "scenes" and (is_official or are_most)
    return {"pictures_from": "coco"} if is_coco else {}


def read_questions(settings: DatasetSettings) -> pa.Table:
    """Every file's records, in the splits that the files give."""
    splits = progress(settings.splits(), "Reading questions", "files")
    return join_records([_read_file(settings, split) for split in splits])


def pictures_to_divide(table: pa.Table) -> list[str]:
    """Those of train, unless there is a val split already."""
    return [] if "val" in splits_of(table) else _pictures_of(table, "train")


def _read_file(settings: DatasetSettings, split: str) -> pa.Table:
    """One file's records, with the columns of the picture list beside them."""
    source = settings.required(split, "questions")
    if settings.format == "table":
        table = read_split(split, source, settings.columns)
    elif settings.is_table:
        table = read_rows(
            split, published.SHEETS[settings.format](source), source, settings.columns
        )
    elif settings.format == "vizwiz":
        table = vizwiz.read_split(split, source)
    elif settings.format == "visual_genome":
        table = visual_genome.read_split(split, source)
    else:
        table = vqa.read_split(split, source, settings.input(split, "annotations"))
    _require_within_limits(table, source)
    table = table.append_column("name", table["image_id"])
    if not settings.is_table:
        return table.append_column("listed_in", pa.repeat(split, len(table)))
    # A row's own split says which folder it means, and two folders may each have a 1.jpg.
    shared = (None, settings.train.images)
    apart = [name for name in ("val", "test") if getattr(settings, name).images not in shared]
    is_apart = pc.is_in(table["split"], pa.array(apart, pa.string()))
    prefixed = pc.binary_join_element_wise(table["split"], table["name"], ":")
    table = _with(table, "image_id", pc.if_else(is_apart, prefixed, table["name"]))
    return table.append_column("listed_in", pc.if_else(is_apart, table["split"], "train"))


def _require_within_limits(table: pa.Table, source: Input) -> None:
    require_few_questions(len(table), source)
    answers = table["answers"].combine_chunks()
    for kind, texts in (("a question", table["question"]), ("an answer", answers.flatten())):
        first = pc.index(pc.greater(pc.utf8_length(texts), MAX_TEXT_LENGTH), True).as_py()
        if first >= 0:
            raise InputError(
                f"{source} has {kind} of over {MAX_TEXT_LENGTH:,} characters, which is the "
                f"limit. It begins {texts[first].as_py()[:40]!r}"
            )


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
