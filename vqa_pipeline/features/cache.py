"""Writing a feature store, by way of a pool that keeps every picture extracted so far.

A pool belongs to one extractor and holds records under the keys of their pictures' content. A
store is a choice of the pool's shards, hard-linked, with an index from picture ids to keys.
"""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import lmdb
import xxhash

from vqa_pipeline.errors import InputError
from vqa_pipeline.features import layout
from vqa_pipeline.features.record import decode_record
from vqa_pipeline.io.files import (
    link,
    locked,
    remove_partials,
    replacing,
    replacing_folder,
    write_checksummed,
)
from vqa_pipeline.io.parquet import table_of, write_table
from vqa_pipeline.io.paths import kept_work

# About 270 MB of bottom-up features. DVC stores and pushes whole files, so shards stay modest.
PICTURES_IN_SHARD = 2048
MAP_SIZE = 1 << 36  # costs no disk; constant because it is part of a shard's bytes
CHECKSUM_BYTES = 8  # before a record that is not yet in a shard
VERDICT_FILE = "keeps_bfloat16.json"


def cache_folder_of(name: str) -> Path:
    return kept_work() / "features" / name


@contextmanager
def cache_lock(name: str) -> Iterator[Path]:
    """The folder of the workspace's pool of that name. Runs side by side take turns with it."""
    with locked(cache_folder_of(name) / "lock", "another extraction"):
        yield cache_folder_of(name)


@contextmanager
def open_cache(name: str) -> Iterator["FeatureCache"]:
    with cache_lock(name) as folder:
        _remove_unsound(folder)
        yield FeatureCache(folder)


def _remove_unsound(folder: Path) -> None:
    for part in (folder, folder / layout.SHARD_FOLDER, folder / "pending"):
        remove_partials(part)
    shards = (folder / layout.SHARD_FOLDER).glob("*.lmdb")
    unsound = [path for path in shards if layout.shard_name(path) != path.name]
    for path in (folder / "pending").glob("*"):
        data = path.read_bytes()
        if xxhash.xxh3_64_digest(data[CHECKSUM_BYTES:]) != data[:CHECKSUM_BYTES]:
            unsound.append(path)
    for path in unsound:
        print(f"{path} is damaged, so what it held will be extracted again")
        path.unlink()


class FeatureCache:
    """Anyone may add records. Sealing them is for whoever opened the pool with its lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards, self._pending = folder / layout.SHARD_FOLDER, folder / "pending"
        self._shards.mkdir(parents=True, exist_ok=True)
        self._flushed: dict[str, str] = {}  # key: shard
        for path in sorted(self._shards.glob("*.lmdb")):
            with layout.open_shard(path).begin(buffers=True) as transaction:
                for key in transaction.cursor().iternext(values=False):
                    self._flushed.setdefault(bytes(key).decode(), path.name)

    def __contains__(self, key: str) -> bool:
        return key in self._flushed or (self._pending / key).exists()

    def is_flushed(self, key: str) -> bool:
        return key in self._flushed

    def record(self, key: str) -> bytes:
        if key not in self._flushed:
            return (self._pending / key).read_bytes()[CHECKSUM_BYTES:]
        with layout.open_shard(self._shards / self._flushed[key]).begin() as transaction:
            return bytes(transaction.get(key.encode(), b""))

    def plan_shards(self, keys: Sequence[str]) -> list[list[str]]:
        """The members of the shards still to make: the same after an interruption as before."""
        missing = [key for key in dict.fromkeys(keys) if key not in self._flushed]
        starts = range(0, len(missing), PICTURES_IN_SHARD)
        return [missing[start : start + PICTURES_IN_SHARD] for start in starts]

    def add(self, key: str, record: bytes) -> None:
        """Keep a finished picture as a file of its own, since a shard can be hours of work."""
        with replacing(self._pending / key) as partial:
            partial.write_bytes(xxhash.xxh3_64_digest(record) + record)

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
        (self._shards / "newest").replace(self._shards / name)
        for key in keys:
            self._flushed[key] = name
            (self._pending / key).unlink()

    def write_store(
        self,
        folder: Path,
        keys: Mapping[str, str],
        extractor: layout.ExtractorId,
        object_names: Sequence[str] = (),
        attribute_names: Sequence[str] = (),
        skipped: Mapping[str, str] | None = None,
        precision: str | None = None,
    ) -> None:
        """Make the store of the pictures in `keys`, which maps their ids to sealed records."""
        rows = []
        first_of_width: dict[int, str] = {}
        for image_id, key in keys.items():
            shard = self._flushed[key]
            with layout.open_shard(self._shards / shard).begin(buffers=True) as transaction:
                count, width = decode_record(transaction.get(key.encode(), b"")).features.shape
            rows.append({"image_id": image_id, "key": key, "shard": shard, "regions": count})
            first_of_width.setdefault(width, image_id)
        if len(first_of_width) > 1:
            widths = (f"{width} for picture {name}" for width, name in first_of_width.items())
            raise InputError(f"the features differ in width: {', '.join(widths)}")
        manifest = layout.Manifest(
            extractor=extractor,
            feature_width=width,
            object_names=list(object_names),
            attribute_names=list(attribute_names),
            skipped=dict(skipped or {}),
            precision=precision,
        )
        with replacing_folder(folder) as partial:
            for shard in {self._flushed[key] for key in keys.values()}:
                link(self._shards / shard, partial / layout.SHARD_FOLDER / shard)
            write_table(partial / layout.INDEX_FILE, table_of(layout.INDEX, rows))
            write_checksummed(partial / layout.MANIFEST_FILE, manifest)
