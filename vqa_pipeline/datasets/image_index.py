"""The pictures to extract: each id with the key of its content, and the way to its bytes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import ClassVar, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.datasets.image_files import Pictures, is_picture
from vqa_pipeline.datasets.image_names import coco_number
from vqa_pipeline.errors import InputError, MissingInput, PictureError, some_of
from vqa_pipeline.io.hashing import hash_of
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.resources import Input

TABLES, TO_DESCRIBE = Path("data/tables"), Path("data/to_describe")


class PictureHomes(Protocol):
    """The `dataset` or the `captions` section."""

    section: ClassVar[str]

    @property
    def numbers_pictures(self) -> bool: ...

    def images(self, split: str) -> list[Input]: ...


@dataclass(frozen=True)
class Picture:
    image_id: str
    key: str
    read: Callable[[], bytes]


def read_in_turn(pictures: Iterable[Picture]) -> Iterator[tuple[Picture, bytes | PictureError]]:
    """For one thread alone: a ZipFile cannot be shared, and a first read may be a long download."""
    for picture in pictures:
        try:
            yield picture, picture.read()
        except PictureError as error:
            yield picture, error


def with_keys(listed: pa.Table, settings: PictureHomes, needs_files: bool) -> pa.Table:
    """The picture list, with a key that changes when a picture does."""
    keys: dict[tuple[str, str], str] = {}
    for split in pc.unique(listed["listed_in"]).to_pylist():
        rows = listed.filter(pc.field("listed_in") == split)
        ids, names = rows["image_id"].to_pylist(), rows["name"].to_pylist()
        sources = settings.images(split) if needs_files else []
        if all(source.is_remote for source in sources):
            # An address stands for its content, so a clone with the features downloads nothing.
            addresses = [source.whole for source in sources]
            if settings.section == "captions":  # as VQA knows them, so that the two share a cache
                known_as = [coco_number(name) or name for name in names]
            else:
                known_as = ids
            found = [hash_of([addresses, name]) for name in known_as]
        else:
            asked_about = ids if settings.section == "dataset" else ()
            found = keys_of(Pictures(sources, settings.numbers_pictures), names, asked_about)
        keys.update(zip(((image_id, split) for image_id in ids), found, strict=True))

    first: dict[str, tuple[str, str]] = {}
    for (image_id, split), key in keys.items():
        first_split, first_key = first.setdefault(image_id, (split, key))
        if first_key != key:
            raise InputError(
                f"the id {image_id} stands for one picture in dataset.{first_split}.images "
                f"and for another in dataset.{split}.images"
            )
    return listed.append_column("key", pa.array(keys.values(), pa.string()))


def keys_of(pictures: Pictures, names: Sequence[str], ids: Sequence[str] = ()) -> list[str]:
    return pictures.keys(files_of(pictures, names, ids))


def files_of(
    pictures: Pictures, names: Sequence[str], ids: Sequence[str] = ()
) -> list[tuple[int, str]]:
    """With the pictures' `ids`, an error names the questions too."""
    files = [pictures.find(name) for name in names]
    if absent := [index for index, file in enumerate(files) if file is None]:
        message = f"{pictures} lacks the picture {some_of([names[index] for index in absent])}"
        if ids:
            asked = questions_about([ids[index] for index in absent]).values()
            message += (
                f", which the question {some_of([q for some in asked for q in some])} asks about"
            )
        raise MissingInput(message)
    return [file for file in files if file]


def questions_about(image_ids: Collection[str]) -> dict[str, list[str]]:
    """For messages: each picture's questions, such as `42000 (val)`."""
    table = read_table(TABLES / "questions.parquet")
    asked: dict[str, list[str]] = {image_id: [] for image_id in image_ids}
    for row in table.filter(pc.field("image_id").isin(list(image_ids))).to_pylist():
        asked[row["image_id"]].append(f"{row['question_id']} ({row['split']})")
    return asked


def listed_pictures(listed: pa.Table, settings: PictureHomes) -> list[Picture]:
    @cache
    def pictures_of(split: str) -> Pictures:
        return Pictures(settings.images(split), settings.numbers_pictures)

    return [
        Picture(row["image_id"], row["key"], partial(_read, pictures_of, row))
        for row in listed.to_pylist()
    ]


def all_pictures(source: Input) -> list[Picture]:
    """Every picture in a folder or zip, with its path there as its id."""
    pictures = Pictures([source])
    files = [file for file in pictures.files() if is_picture(file[1])]
    if not files:
        raise InputError(f"{source} holds no pictures")
    if others := [file for _, file in pictures.files() if not is_picture(file)]:
        print(f"These are not pictures, by their names: {some_of([ascii(f) for f in others])}")
    return [
        Picture(
            file[1].encode(errors="backslashreplace").decode(),
            key,
            partial(pictures.read, file, key),
        )
        for file, key in zip(files, pictures.keys(files), strict=True)
    ]


def read_picture(pictures: Pictures, name: str, key: str | None) -> bytes:
    file = pictures.find(name)
    if file is None:
        raise PictureError(f"it is not in {pictures}")
    return pictures.read(
        file, None if all(source.is_remote for source in pictures.sources) else key
    )


def _read(pictures_of: Callable[[str], Pictures], row: dict[str, str]) -> bytes:
    return read_picture(pictures_of(row["listed_in"]), row["name"], row["key"])
