"""Making a feature store for a list of pictures, from an extractor or from files of features."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from vqa_pipeline.datasets import image_files as picture_files
from vqa_pipeline.datasets.image_files import number_in, without_extension
from vqa_pipeline.datasets.image_index import Picture
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features import import_formats, importing, record
from vqa_pipeline.features.cache import open_cache
from vqa_pipeline.features.import_formats import FileSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.io import safe_pickle as plain_pickles
from vqa_pipeline.io.hashing import hash_file, hash_of
from vqa_pipeline.io.resources import stamp

if TYPE_CHECKING:
    from vqa_pipeline.extractors.extract import Extractor

QuestionsAbout = Callable[[Collection[str]], dict[str, list[str]]]


@dataclass(frozen=True)
class FaultPolicy:
    """What to do about pictures that cannot be used."""

    skip: bool
    how_to_skip: str
    questions_about: QuestionsAbout | None = None

    @classmethod
    def of(cls, settings: FeatureSettings, questions_about: QuestionsAbout) -> "FaultPolicy":
        return cls(
            settings.unreadable == "skip", "set features.unreadable to skip", questions_about
        )

    def apply(
        self, keys: Mapping[str, str], faults: Mapping[str, str]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """List every faulty picture. Returns the keys of the good ones and the faults, by id."""
        bad = {image_id: faults[key] for image_id, key in keys.items() if key in faults}
        asked = self.questions_about(bad) if bad and self.questions_about else {}
        for image_id, fault in bad.items():
            questions = f" (questions: {', '.join(asked[image_id])})" if asked else ""
            print(f"  {image_id}: {fault}{questions}", file=sys.stderr)
        if bad and (not self.skip or len(bad) == len(keys)):
            count = (
                f", which {sum(map(len, asked.values())):,} questions are about" if asked else ""
            )
            first = some_of([f"{image_id}: {fault}" for image_id, fault in bad.items()], 1)
            raise InputError(
                f"{len(bad):,} of {len(keys):,} pictures cannot be used{count}; {first}. "
                f"Finished work is kept. Mend or replace these, or {self.how_to_skip}"
            )
        return {image_id: key for image_id, key in keys.items() if image_id not in bad}, bad


def extract_store(
    folder: Path,
    pictures: Sequence[Picture],
    extractor: "Extractor",
    precision: str,
    policy: FaultPolicy,
    helpers: Callable[[], None] | None = None,
) -> str:
    """`helpers` runs other processes that fill the pool first. Returns the pool's name."""
    from vqa_pipeline.extractors.extract import cache_name, extract_missing, settle_precision

    with open_cache(name := cache_name(extractor.identity, precision)) as pool:
        if precision == "auto":
            settle_precision(pool, pictures, extractor)
        if helpers and not all(picture.key in pool for picture in pictures):
            helpers()
        faults = extract_missing(pool, pictures, extractor, policy.skip)
        keys, skipped = policy.apply({p.image_id: p.key for p in pictures}, faults)
        names = (extractor.object_names, extractor.attribute_names)
        pool.write_store(
            folder, keys, extractor.identity, *names, skipped, extractor.hardware.precision
        )
    return name


def import_store(
    folder: Path,
    listed: pa.Table,
    settings: FileSettings,
    numbered: bool,
    policy: FaultPolicy,
) -> str:
    """Returns the pool's name."""
    files = import_formats.list_feature_files(settings)
    content = hash_of([settings.format, stamped := stamp("features", files)])
    # Such files do not say what made them. Unless the user does, they match only themselves.
    known_by = {"extractor": settings.extractor} if settings.extractor else {"content": content}
    deciding = (
        import_formats,
        importing,
        record,
        picture_files,
        plain_pickles,
        sys.modules[__name__],
    )
    code = [hash_file(str(module.__file__)) for module in deciding]
    keys = dict(zip(listed["image_id"].to_pylist(), listed["key"].to_pylist(), strict=True))
    with open_cache(name := hash_of([content, numbered, code])[:32]) as pool:
        entries = import_formats.read_entries(settings.format, files)
        try:
            faults = importing.import_missing(
                pool, entries, set(keys.values()), _matcher(listed, numbered)
            )
        finally:
            if stamp("features", files) != stamped:
                shutil.rmtree(pool.folder)  # it is named after content that it may not hold
                raise InputError(
                    f"{import_formats.PARAMETER} changed while it was read; run `dvc repro`"
                )
        kept, skipped = policy.apply(keys, faults)
        pool.write_store(folder, kept, ExtractorId("files", 1, None, known_by), skipped=skipped)
    return name


def _matcher(listed: pa.Table, numbered: bool) -> Callable[[str], list[str]]:
    """From the name that a feature file gives a picture to the keys that it fits best."""
    by_id, by_name, by_stem = (defaultdict[str, set[str]](set) for _ in range(3))
    for row in listed.to_pylist():
        by_id[row["image_id"]].add(row["key"])
        by_name[row["name"]].add(row["key"])
        by_stem[without_extension(row["name"])].add(row["key"])

    def keys_named(name: str) -> list[str]:
        name = (number_in(name) or "") if numbered else name
        exact = by_id.get(name) or by_name.get(name)
        return list(exact or by_stem.get(name) or by_name.get(without_extension(name)) or ())

    return keys_named
