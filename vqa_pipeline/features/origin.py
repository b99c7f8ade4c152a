"""Letting a clone that has pulled a store add to it, without extracting its pictures again.

A note beside the store names the cache that its shards came from. It is a file of its own, so that
training does not depend on it.
"""

from pathlib import Path

import msgspec

from vqa_pipeline.features.cache import VERDICT_FILE, cache_folder_of, open_cache
from vqa_pipeline.features.layout import INDEX_FILE, MANIFEST_FILE, SHARD_FOLDER, shards_in
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import (
    UNUSED,
    is_written,
    link,
    read_checksummed,
    read_json,
    write_bytes,
    write_checksummed,
    write_json,
)
from vqa_pipeline.io.parquet import read_table

NO_SHARD = f"{0:032}.lmdb"  # DVC would warn of an empty folder


class Origin(msgspec.Struct):
    cache: str = msgspec.field(name="pool")
    shards: list[str]  # named by their content, so no other store's can pass for them
    keeps_bfloat16: bool | None
    checksum: str = BLANK


def origin_file(store: Path) -> Path:
    return store.with_name(f"{store.name}_origin.json")


def write_origin(store: Path, cache: str) -> None:
    shards = [path.name for path in shards_in(store)]
    verdict = cache_folder_of(cache) / VERDICT_FILE
    keeps_bfloat16 = read_json(verdict, bool) if verdict.exists() else None
    write_checksummed(origin_file(store), Origin(cache, shards, keeps_bfloat16))


def write_no_store(store: Path) -> None:
    """Placeholders, for a run that has no use for this store."""
    for shard in shards_in(store):
        shard.unlink()
    for file in (MANIFEST_FILE, INDEX_FILE, f"{SHARD_FOLDER}/{NO_SHARD}"):
        write_bytes(store / file, UNUSED)
    write_bytes(origin_file(store), UNUSED)


def seed_from_store(store: Path) -> None:
    """DVC deletes a store's files before they are made again, so this must come first."""
    if not (is_written(origin_file(store)) and is_written(store / INDEX_FILE)):
        return
    origin = read_checksummed(origin_file(store), Origin)
    ours, theirs = cache_folder_of(origin.cache) / SHARD_FOLDER, store / SHARD_FOLDER
    if new := [name for name in origin.shards if (theirs / name).exists() > (ours / name).exists()]:
        with open_cache(origin.cache) as cache:
            if origin.keeps_bfloat16 is not None and not (cache.folder / VERDICT_FILE).exists():
                write_json(cache.folder / VERDICT_FILE, origin.keeps_bfloat16)
            # A shard may hold other records, which no longer hold.
            index = read_table(store / INDEX_FILE).group_by("shard").aggregate([("key", "list")])
            keys = dict(zip(index["shard"].to_pylist(), index["key_list"].to_pylist(), strict=True))
            for name in new:
                write_json((ours / name).with_suffix(".json"), keys.get(name, []), indent=-1)
                link(theirs / name, ours / name)
