"""The copies among the pictures that dataset.holdout divides, for `sources` to stamp.

`prepare` depends on these groups and not on the pictures, so most edits to a picture leave it be.
"""

from collections import defaultdict
from contextlib import redirect_stdout, suppress

import pyarrow as pa

from vqa_pipeline.datasets.appearance import appearances_of
from vqa_pipeline.datasets.build import pictures_to_divide, read_questions
from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.image_index import files_of, listed_pictures, with_keys
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import read_json, write_json
from vqa_pipeline.io.hashing import hash_code, hash_of
from vqa_pipeline.io.near_copies import group_copies
from vqa_pipeline.io.paths import kept_work
from vqa_pipeline.io.resources import stamp


def holdout_copies(settings: DatasetSettings, reads_pictures: bool) -> list[list[str]] | None:
    """Groups of names, or None if nothing is held out."""
    has_val = not settings.is_table and "val" in settings.splits()
    if not settings.holdout or has_val or not (asked := _names(settings)):
        return None
    if not settings.can_see_pictures(reads_pictures):
        return []
    files = Pictures(settings.images("train"), settings.numbers_pictures)
    names = list(filter(files.find, asked))  # `images` says which questions lack their picture
    if not names:
        files_of(files, asked)
    listed = pa.table({"image_id": names, "listed_in": ["train"] * len(names), "name": names})
    pictures = listed_pictures(with_keys(listed, settings, True), settings)
    groups = defaultdict(list)
    for name, group in zip(names, group_copies(appearances_of(pictures)), strict=True):
        groups[group].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _names(settings: DatasetSettings) -> list[str]:
    """Remembered, so that a run with nothing to do need not read the questions."""
    code = hash_code("datasets")
    state = hash_of([settings.model_dump(), stamp("questions", settings.question_files()), code])
    memo = kept_work() / "hashes" / "holdout.json"
    with suppress(FileNotFoundError, InputError, KeyError):
        return read_json(memo, dict[str, list[str]])[state]
    with redirect_stdout(None):  # `prepare` says it all again
        names = sorted(pictures_to_divide(read_questions(settings)))
    write_json(memo, {state: names}, indent=-1)
    return names
