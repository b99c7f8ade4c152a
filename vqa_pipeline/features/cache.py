"""The feature cache, which keeps every picture extracted so far, and the stores made from it.

A cache holds records under the keys of their pictures' content. Its name has two parts: the
subject, such as an extractor's weights and settings, and the version of the code. New code starts
a new cache, which inherits from its predecessors if a sample shows that their values still hold.
A store is a choice of a cache's shards, hard-linked, with an index from picture ids to keys.
"""

import errno
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb
import pyarrow as pa
import xxhash

from vqa_pipeline.errors import InputError
from vqa_pipeline.features import layout
from vqa_pipeline.features.record import Regions, decode_record
from vqa_pipeline.io.files import (
    is_written,
    link,
    locked,
    read_json,
    remove_partials,
    replacing,
    write_bytes,
    write_checksummed,
    write_json,
)
from vqa_pipeline.io.hashing import hash_of
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.io.paths import kept_work

# About 270 MB of bottom-up features. DVC stores and pushes whole files, so shards stay modest.
PICTURES_IN_SHARD = 2048
MAP_SIZE = 1 << 36  # costs no disk; constant because it is part of a shard's bytes
CHECKSUM_BYTES = 8  # before a record that is not yet in a shard
VERDICT_FILE, SAMPLE_SIZE = "keeps_bfloat16.json", 8


def cache_name(subject: object, version: object) -> str:
    return f"{hash_of(subject)[:16]}-{hash_of(version)[:16]}"


def cache_folder_of(name: str) -> Path:
    return kept_work() / "features" / name


@contextmanager
def open_cache(name: str) -> Iterator["FeatureCache"]:
    """The workspace's cache of that name. Runs side by side take turns with it."""
    folder = cache_folder_of(name)
    with locked(folder / "lock", "another extraction"):
        for part in (folder, folder / layout.SHARD_FOLDER, folder / "pending"):
            remove_partials(part)
        _remove_unsound(folder)
        yield FeatureCache(folder)


def _remove_unsound(folder: Path) -> None:
    unsound = [path for path in layout.shards_in(folder) if layout.shard_name(path) != path.name]
    for path in (folder / "pending").glob("*"):
        data = path.read_bytes()
        if xxhash.xxh3_64_digest(data[CHECKSUM_BYTES:]) != data[:CHECKSUM_BYTES]:
            unsound.append(path)
    for path in unsound:
        print(f"{path} is damaged, so what it held will be extracted again")
        path.unlink()


class FeatureCache:
    """Anyone may add records. Flushing them is for whoever opened the cache with its lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards, self._pending = folder / layout.SHARD_FOLDER, folder / "pending"
        self._shards.mkdir(parents=True, exist_ok=True)
        self._flushed: dict[str, str] = {}  # key: shard
        for path in layout.shards_in(folder):
            if (inherited := path.with_suffix(".json")).exists():
                keys = read_json(inherited, list)
            else:
                with layout.open_shard(path).begin() as transaction:
                    keys = [key.decode() for key in transaction.cursor().iternext(values=False)]
            for key in keys:
                self._flushed.setdefault(key, path.name)

    def inherit(
        self, keys: Collection[str], holds: Callable[["FeatureCache", list[str]], bool]
    ) -> None:
        """Take what is missing of `keys` from each older cache whose values for them still hold."""
        siblings = self.folder.parent.glob(f"{self.folder.name.partition('-')[0]}-*")
        tried: list[set[str]] = [set()]
        for folder in sorted(siblings, key=os.path.getmtime, reverse=True):
            names = {shard.name for shard in layout.shards_in(folder)}
            if folder == self.folder or names in tried:
                continue
            if not (missing := [key for key in keys if key not in self]):
                return
            if any(layout.shard_name(path) != path.name for path in layout.shards_in(folder)):
                continue
            other = FeatureCache(folder)
            if not (found := list(filter(other.is_flushed, missing))):
                continue
            if not holds(other, found):
                print("The code now gives other values, so those that were kept are not reused")
                tried.append(names)
                continue
            self._flushed |= {key: other._flushed[key] for key in found}
            for name in {other._flushed[key] for key in found}:
                # The shard's other records were not among those checked.
                own = [key for key, shard in self._flushed.items() if shard == name]
                write_json((self._shards / name).with_suffix(".json"), own, indent=-1)
                link(other._shards / name, self._shards / name)

    def __contains__(self, key: str) -> bool:
        return key in self._flushed or (self._pending / key).exists()

    def is_flushed(self, key: str) -> bool:
        return key in self._flushed

    def record(self, key: str) -> bytes:
        if key not in self._flushed:
            return (self._pending / key).read_bytes()[CHECKSUM_BYTES:]
        with layout.open_shard(self._shards / self._flushed[key]).begin() as transaction:
            return bytes(transaction.get(key.encode(), b""))

    def regions(self, key: str) -> Regions:
        return decode_record(self.record(key))

    def shape(self, key: str) -> tuple[int, ...]:
        """Of a flushed record's features, which are not read for it."""
        with layout.open_shard(self._shards / self._flushed[key]).begin(
            buffers=True
        ) as transaction:
            return decode_record(transaction.get(key.encode(), b"")).features.shape

    def plan_shards(self, keys: Sequence[str], size: int | None = None) -> list[list[str]]:
        """The members of the shards still to make: the same after an interruption as before."""
        missing = [key for key in dict.fromkeys(keys) if key not in self._flushed]
        size = size or PICTURES_IN_SHARD
        return [missing[start : start + size] for start in range(0, len(missing), size)]

    def add(self, key: str, record: bytes) -> None:
        """Keep a finished picture as a file of its own, since a shard can be hours of work."""
        write_bytes(self._pending / key, xxhash.xxh3_64_digest(record) + record)

    def flush(self, keys: Sequence[str]) -> None:
        if not keys:
            return
        # One transaction in key order and no lock file: the same records give the same bytes.
        with replacing(self._shards / "newest") as partial:
            try:
                with (
                    lmdb.open(
                        str(partial), MAP_SIZE, subdir=False, lock=False, mode=0o666
                    ) as shard,
                    shard.begin(write=True) as transaction,
                ):
                    for key in sorted(keys):
                        transaction.put(key.encode(), self.record(key), append=True)
            except lmdb.Error as error:  # LMDB reports a short write as an input/output error
                code = getattr(error, "code", 0) or errno.EIO
                raise OSError(errno.ENOSPC if code == errno.EIO else code, str(error)) from None
        name = layout.shard_name(self._shards / "newest")
        (self._shards / name).with_suffix(".json").unlink(missing_ok=True)
        (self._shards / "newest").replace(self._shards / name)
        for key in keys:
            self._flushed[key] = name
            (self._pending / key).unlink()

    def write_store(
        self,
        folder: Path,
        keys: Mapping[str, str],
        extractor: layout.ExtractorId,
        **described: Any,
    ) -> None:
        """Make the store of the pictures in `keys`, which maps their ids to flushed records.

        `described` are further fields of its manifest.
        """
        rows = []
        first_of_width: dict[int, str] = {}
        for image_id, key in keys.items():
            shard = self._flushed[key]
            count, width = self.shape(key)
            rows.append({"image_id": image_id, "key": key, "shard": shard, "regions": count})
            first_of_width.setdefault(width, image_id)
        if len(first_of_width) > 1:
            widths = (f"{width} for picture {name}" for width, name in first_of_width.items())
            raise InputError(f"the features differ in width: {', '.join(widths)}")
        manifest = layout.Manifest(extractor=extractor, feature_width=width, **described)
        if (home := folder / layout.SHARD_FOLDER).is_file() and not is_written(home):
            home.unlink()  # the placeholder of a pipeline that had not run
        for old in layout.shards_in(folder):
            old.unlink()
        for name in {self._flushed[key] for key in keys.values()}:
            link(self._shards / name, home / name)
        write_table(folder / layout.INDEX_FILE, pa.Table.from_pylist(rows, layout.INDEX))
        write_checksummed(folder / layout.MANIFEST_FILE, manifest)
