"""A data set of any format, as the question, answer and picture tables."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.console import InputError, progress, some_of
from vqa_pipeline.datasets import own_table, visual_genome, vizwiz, vqa_json
from vqa_pipeline.datasets.holdout import held_out
from vqa_pipeline.datasets.picture_names import folded_stem
from vqa_pipeline.datasets.schema import ANSWERS, PICTURES, QUESTIONS
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.inputs import Input
from vqa_pipeline.limits import MAX_TEXT_LENGTH, require_few_questions
from vqa_pipeline.tables import splits_of


def read_dataset(settings: DatasetSettings) -> dict[str, pa.Table]:
    splits = progress(settings.splits(), "Reading questions", "files")
    table = pa.concat_tables(_read_file(settings, split) for split in splits)
    if settings.holdout and {"train", "val"} & set(splits_of(table)) == {"train"}:
        table = _hold_out(table, settings.holdout)
    if settings.limit:
        table = _limit(table, settings.limit)

    # Sorted, so that reordering questions does not look like a change of pictures.
    pictures = table.group_by(PICTURES.names).aggregate([])
    pictures = pictures.sort_by([("listed_in", "ascending"), ("image_id", "ascending")])
    if settings.input("extra", "questions"):
        table = pa.concat_tables([table, _read_extra(settings, table)], promote_options="default")
    _require_consistent(table)
    matching = {"literal": "true"} if settings.format == "table" else None
    return {
        "questions": table.select(QUESTIONS.names),
        "answers": table.select(ANSWERS.names).replace_schema_metadata(matching),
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
    _require_within_limits(table, source)
    table = table.append_column("name", table["image_id"])
    if settings.format != "table":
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


def _hold_out(table: pa.Table, share: float) -> pa.Table:
    """Move whole pictures to val."""
    spellings = defaultdict(list)
    for image_id in _pictures_of(table, "train"):
        spellings[folded_stem(image_id)].append(image_id)
    pictures = held_out(spellings, share, "dataset.holdout needs questions about")
    held = [image_id for picture in pictures for image_id in spellings[picture]]
    moved = pc.and_(pc.equal(table["split"], "train"), pc.is_in(table["image_id"], pa.array(held)))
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
