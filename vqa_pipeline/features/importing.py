"""Filling a feature store from the feature files that a user already has."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath

from vqa_pipeline.console import InputError, PictureError, progress
from vqa_pipeline.features import writer
from vqa_pipeline.features.foreign import Entry
from vqa_pipeline.features.record import encode_record


def import_missing(
    pool: writer.ShardPool,
    entries: Iterable[Entry],
    keys: Mapping[str, str],
    number_in: Callable[[str], str | None] | None,
) -> dict[str, str]:
    """Add the pictures in `keys`, which maps names to keys. Returns the faults, by key.

    With `number_in` the names are numbers, which that finds in an entry's name.
    """
    missing = {name: key for name, key in keys.items() if not pool.is_sealed(key)}
    print(f"Importing {len(missing):,} of {len(keys):,} pictures")
    # Files of features often name a picture without its extension.
    by_alias = defaultdict(list)
    for name, key in missing.items():
        for alias in {name, str(PurePosixPath(name).with_suffix(""))}:
            by_alias[alias].append(key)

    faults = dict.fromkeys(missing.values(), "it is in none of features.files.paths")
    places: dict[str, str] = {}
    unsealed: list[str] = []
    width = None
    for entry in progress(entries, "Importing", "pictures") if missing else ():
        wanted = by_alias.get((number_in(entry.name) or "") if number_in else entry.name, [])
        if len(wanted) > 1:
            raise InputError(f"{entry.place}: {entry.name} could be any of several pictures")
        for key in wanted:
            try:
                record = encode_record(regions := entry.regions())
            except PictureError as error:
                if key not in places:  # published files repeat some rows, once damaged
                    faults[key] = f"{entry.place}, id {entry.name}, is damaged: {error}"
                continue
            if (width := width or regions.features.shape[1]) != regions.features.shape[1]:
                raise InputError(
                    f"{entry.place}, id {entry.name}, has features of width "
                    f"{regions.features.shape[1]}, but earlier pictures have {width}"
                )
            if key in places:
                if pool.record(key) != record:
                    raise InputError(f"{places[key]} and {entry.place} differ on {entry.name}")
                continue
            pool.add(key, record)
            places[key] = entry.place
            del faults[key]
            unsealed.append(key)
        if len(unsealed) == writer.PICTURES_IN_SHARD:
            pool.seal(unsealed)
            unsealed = []
    pool.seal(unsealed)
    return faults
