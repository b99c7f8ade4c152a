"""Filling a feature store from the feature files that a user already has."""

from collections.abc import Callable, Collection, Iterable

from vqa_pipeline.errors import InputError, PictureError
from vqa_pipeline.features import cache
from vqa_pipeline.features.import_formats import Entry
from vqa_pipeline.features.record import encode_record
from vqa_pipeline.io.progress import progress


def import_missing(
    pool: cache.FeatureCache,
    entries: Iterable[Entry],
    keys: Collection[str],
    keys_named: Callable[[str], list[str]],
) -> dict[str, str]:
    """Add the pictures with these keys to the pool. Returns the faults, by key.

    Every entry is looked at, so that what is refused does not depend on earlier runs.
    """
    missing = [key for key in keys if not pool.is_flushed(key)]
    print(f"Importing {len(missing):,} of {len(keys):,} pictures")
    faults = dict.fromkeys(missing, "it is in none of features.files.paths")
    places: dict[str, str] = {}
    unflushed: list[str] = []
    for entry in progress(entries, "Importing", "pictures"):
        key, *rivals = keys_named(entry.name) or [""]
        if rivals:
            raise InputError(f"{entry.place}: {entry.name} could be any of several pictures")
        if pool.is_flushed(key) and key not in places:
            places[key] = entry.place
        elif key:
            try:
                record = encode_record(entry.regions())
            except PictureError as error:
                if key in faults:  # published files repeat some rows, once damaged
                    faults[key] = f"{entry.place}, id {entry.name}, is damaged: {error}"
                continue
            if key not in places:
                pool.add(key, record)
                places[key] = entry.place
                unflushed.append(key)
                del faults[key]
            elif pool.record(key) != record:
                raise InputError(f"{places[key]} and {entry.place} differ on {entry.name}")
        if len(unflushed) == cache.PICTURES_IN_SHARD:
            pool.flush(unflushed)
            unflushed = []
    pool.flush(unflushed)
    return faults
