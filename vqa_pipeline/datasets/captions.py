"""Captions of pictures: COCO's annotation file, the Karpathy split, or a user's own table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from vqa_pipeline.datasets.image_files import number_in
from vqa_pipeline.datasets.image_names import folded_stem
from vqa_pipeline.datasets.schema import DESCRIPTIONS
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.datasets.table.cells import (
    PICTURE_COLUMN,
    picture_name,
    plain_name,
    text_of,
    texts_of,
)
from vqa_pipeline.datasets.table.files import read_sheet
from vqa_pipeline.datasets.table.split_column import find_split_column, split_named
from vqa_pipeline.datasets.vqa import Id
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.io.files import decode_json
from vqa_pipeline.io.limits import MAX_TEXT_LENGTH, require_few_questions
from vqa_pipeline.io.resources import Input

# The first of these that a table has; any number may follow it.
CAPTION_COLUMNS = ("caption", "description", "sentence", "comment", "text")


class Caption(NamedTuple):
    name: str  # of the picture's file
    text: str
    number: int | None = None  # the picture's, in COCO
    split: str | None = None  # if the file says


class _Sentence(msgspec.Struct, gc=False):
    raw: str


class _Picture(msgspec.Struct, gc=False):
    id: Id | None = None
    file_name: str | None = None
    # The Karpathy split's:
    cocoid: Id | None = None
    filename: str = ""
    split: str = ""
    sentences: list[_Sentence] | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    caption: str


class _Published(msgspec.Struct):
    images: list[_Picture] = []
    annotations: list[_Annotation] = []


def read_captions(source: Input, split: str | None = None) -> list[Caption]:
    """`split` is the file's own, unless the captions only describe another data set's pictures."""
    content = _published(source)
    if content and content.annotations:
        captions = list(_coco(content, source))
    elif content:
        captions = list(_karpathy(content, source))
    else:
        captions = list(_table(source, split))
    captions = [caption for caption in captions if caption.text.strip()]
    if not captions:
        raise InputError(f"{source} holds no captions")
    if split not in (None, "train") and any(caption.split == "train" for caption in captions):
        raise InputError(
            f"{source} has captions whose split is train, but it is the file of {split}"
        )
    require_few_questions(len(captions), source)
    if long := [caption.name for caption in captions if len(caption.text) > MAX_TEXT_LENGTH]:
        raise InputError(
            f"{source}: a caption of {long[0]} has over {MAX_TEXT_LENGTH:,} characters"
        )
    return captions


def read_descriptions(settings: DatasetSettings, pictures: pa.Table) -> pa.Table:
    """The first caption of each picture in the picture list, from dataset.descriptions."""
    if not (files := settings.description_files()):
        return DESCRIPTIONS.empty_table()
    by_stem = defaultdict(list)
    for caption in (caption for file in files for caption in read_captions(file)):
        number = number_in(caption.name) if caption.number is None else str(caption.number)
        by_stem[number if settings.numbers_pictures else folded_stem(caption.name)].append(caption)

    rows, found = pictures.to_pylist(), {}
    folders = Counter(name for name, _ in {(row["name"], row["image_id"]) for row in rows})
    for row in rows:
        fitting = by_stem[folded_stem(row["name"])]
        if folders[row["name"]] > 1:  # so only a caption's split says which picture it means
            fitting = [caption for caption in fitting if caption.split == row["listed_in"]]
        if not settings.numbers_pictures and len({caption.name for caption in fitting}) > 1:
            fitting = [caption for caption in fitting if caption.name == row["name"]]
        found[row["image_id"]] = fitting[0].text if fitting else None
    if missing := [image_id for image_id, text in found.items() if text is None]:
        raise InputError(f"dataset.descriptions has no caption of the picture {some_of(missing)}")
    return pa.table([list(found), list(found.values())], DESCRIPTIONS)


def _published(source: Input) -> _Published | None:
    """None for a table, which in JSON is a list, or an object that has only one."""
    if not source.name().endswith(".json"):
        return None
    data = source.read_bytes()
    top: Any = decode_json(data, list[msgspec.Raw] | dict[str, msgspec.Raw], str(source))  # type: ignore[arg-type]
    if isinstance(top, list) or not {"images", "annotations"} & top.keys():
        return None
    return decode_json(data, _Published, str(source))


def _coco(content: _Published, source: Input) -> Iterator[Caption]:
    names = {picture.id: picture.file_name for picture in content.images}
    if len(names) < len(content.images):
        raise InputError(f"{source} gives two pictures the same id")
    for one in content.annotations:
        if names and one.image_id not in names:
            raise InputError(f"{source} has a caption of {one.image_id}, which `images` lacks")
        name = names.get(one.image_id) or str(one.image_id)
        yield Caption(picture_name(name), one.caption, one.image_id)


def _karpathy(content: _Published, source: Input) -> Iterator[Caption]:
    for picture in content.images:
        if picture.sentences is None or not picture.filename:
            raise InputError(f"{source} has neither COCO's annotations nor Karpathy's sentences")
        try:
            split = split_named("train" if picture.split == "restval" else picture.split)
        except InputError as error:
            raise InputError(f"{source}, {picture.filename}: {error}") from None
        for sentence in picture.sentences:
            yield Caption(picture_name(picture.filename), sentence.raw, picture.cocoid, split)


def _table(source: Input, own: str | None) -> Iterator[Caption]:
    def columns(header: Sequence[str]) -> tuple[list[int], list[int], list[int]]:
        def named(*patterns: str) -> list[int]:
            names = list(enumerate(map(plain_name, header)))
            found = ([n for n, name in names if re.fullmatch(one, name)] for one in patterns)
            return next(filter(None, found), [])

        captions = named(*(f"{name}s?([._]?[0-9]+)?" for name in CAPTION_COLUMNS))
        return named(PICTURE_COLUMN, "image_id"), captions, named("split")

    sheet = read_sheet(source, lambda header: all(columns(header)[:2]))
    pictures, captions, splits = columns(sheet.header)
    if len(pictures) != 1 or not captions or len(splits) > 1:
        raise InputError(
            f"{source} needs one column named image, and one or more named caption. Its columns "
            f"are {some_of(sheet.header, 12) or 'none'}"
        )
    if own and not splits:
        remedy = "Give the table a column named split, with train, val or test in each row"
        splits = find_split_column(sheet, pictures + captions, own, source, remedy)
    for place, row in sheet.rows:
        cells = [*row, *[None] * len(sheet.header)]
        try:
            name = picture_name(text_of(cells[pictures[0]]))
            texts = [text for column in captions for text in texts_of(cells[column]) if text]
            if bool(name) != bool(texts):
                raise InputError(f"there is no {'caption' if name else 'image'}")
            split = split_named(text_of(cells[splits[0]])) if splits and name else None
        except InputError as error:
            raise InputError(f"{source}, {place}: {error}") from None
        yield from (Caption(name, text, None, split) for text in texts)
