"""Filling a feature store from the feature files that a user already has."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa

from vqa_pipeline.datasets.image_files import number_in, without_extension
from vqa_pipeline.errors import InputError, PictureError
from vqa_pipeline.features import cache as caching
from vqa_pipeline.features.cache import SAMPLE_SIZE, FeatureCache, cache_name, open_cache
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.import_formats import (
    PARAMETER,
    Entry,
    FileSettings,
    list_feature_files,
    read_entries,
)
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import encode_record
from vqa_pipeline.io.hashing import hash_code, hash_of
from vqa_pipeline.io.progress import progress
from vqa_pipeline.io.resources import stamp


def import_store(
    folder: Path, listed: pa.Table, settings: FileSettings, numbered: bool, policy: FaultPolicy
) -> str:
    """Returns the cache's name."""
    files, keys_named = list_feature_files(settings), _matcher(listed, numbered)
    content = {"content": hash_of([settings.format, stamped := stamp("features", files)])}
    keys = dict(zip(listed["image_id"].to_pylist(), listed["key"].to_pylist(), strict=True))

    def holds(older: FeatureCache, found: list[str]) -> bool:
        wanted, entries = set(found), read_entries(settings.format, files)
        sample = ((k, entry) for entry in entries for k in keys_named(entry.name) if k in wanted)
        with suppress(PictureError):
            pairs = islice(sample, SAMPLE_SIZE)
            return {encode_record(entry.regions()) == older.record(k) for k, entry in pairs} == {
                True
            }
        return False

    code = hash_code("io", "features", "datasets/image_files.py")
    name = cache_name([ExtractorId("files", 1, None, content), None], [numbered, code])
    with open_cache(name) as cache:
        try:
            cache.inherit(wanted := set(keys.values()), holds)
            faults = _import_missing(
                cache, read_entries(settings.format, files), wanted, keys_named
            )
        finally:
            if stamp("features", files) != stamped:
                shutil.rmtree(cache.folder)  # it is named after content that it may not hold
                raise InputError(f"{PARAMETER} changed while it was read; run `dvc repro`")
        kept, skipped = policy.apply(keys, faults)
        # Such files do not say what made them. Unless the user does, they match only themselves.
        known_by = {"extractor": settings.extractor} if settings.extractor else content
        cache.write_store(folder, kept, ExtractorId("files", 1, None, known_by), skipped=skipped)
    return name


def _import_missing(
    cache: FeatureCache,
    entries: Iterable[Entry],
    keys: Collection[str],
    keys_named: Callable[[str], list[str]],
) -> dict[str, str]:
    """Add the pictures with these keys to the cache. Returns the faults, by key.

    Every entry is looked at, so that what is refused does not depend on earlier runs.
    """
    missing = [key for key in keys if not cache.is_flushed(key)]
    print(f"Importing {len(missing):,} of {len(keys):,} pictures")
    faults = dict.fromkeys(missing, "it is in none of features.files.paths")
    places: dict[str, str] = {}
    unflushed: list[str] = []
    for entry in progress(entries, "Importing", "pictures"):
        key, *rivals = keys_named(entry.name) or [""]
        if rivals:
            raise InputError(f"{entry.place}: {entry.name} could be any of several pictures")
        if cache.is_flushed(key) and key not in places:
            places[key] = entry.place
        elif key:
            try:
                record = encode_record(entry.regions())
            except PictureError as error:
                if key in faults:  # published files repeat some rows, once damaged
                    faults[key] = f"{entry.place}, id {entry.name}, is damaged: {error}"
                continue
            if key not in places:
                cache.add(key, record)
                places[key] = entry.place
                unflushed.append(key)
                del faults[key]
            elif cache.record(key) != record:
                raise InputError(f"{places[key]} and {entry.place} differ on {entry.name}")
        if len(unflushed) == caching.PICTURES_IN_SHARD:
            cache.flush(unflushed)
            unflushed = []
    cache.flush(unflushed)
    return faults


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
