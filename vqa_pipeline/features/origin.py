"""Letting a clone that has pulled a store add to it, without extracting its pictures again.

A note beside the store names the pool that its shards came from. It is a file of its own, so that
training does not depend on it.
"""

from pathlib import Path

import msgspec

from vqa_pipeline.features.cache import VERDICT_FILE, cache_folder_of, cache_lock
from vqa_pipeline.features.layout import SHARD_FOLDER
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import (
    link,
    read_checksummed,
    read_json,
    replacing,
    write_checksummed,
    write_json,
)


class Origin(msgspec.Struct):
    pool: str
    shards: list[str]  # named by their content, so no other store's can pass for them
    keeps_bfloat16: bool | None
    checksum: str = BLANK


def write_origin(note: Path, store: Path, pool: str) -> None:
    shards = sorted(path.name for path in (store / SHARD_FOLDER).iterdir())
    verdict = cache_folder_of(pool) / VERDICT_FILE
    keeps_bfloat16 = read_json(verdict, bool) if verdict.exists() else None
    with replacing(note) as partial:
        write_checksummed(partial, Origin(pool, shards, keeps_bfloat16))


def seed_from_store(note: Path, store: Path) -> None:
    """DVC deletes a store before it is made again, so this must come first."""
    if not note.exists():
        return
    origin = read_checksummed(note, Origin)
    ours, theirs = cache_folder_of(origin.pool) / SHARD_FOLDER, store / SHARD_FOLDER
    new = [name for name in origin.shards if (theirs / name).exists() > (ours / name).exists()]
    if not new:
        return
    with cache_lock(origin.pool) as folder:
        if origin.keeps_bfloat16 is not None and not (folder / VERDICT_FILE).exists():
            write_json(folder / VERDICT_FILE, origin.keeps_bfloat16)
        for name in new:
            link(theirs / name, ours / name)
