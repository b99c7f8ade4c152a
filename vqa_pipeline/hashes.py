"""Content hashes. A file is read again only when its size, times or inode have changed."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from vqa_pipeline.console import progress
from vqa_pipeline.files import replacing
from vqa_pipeline.workspace import kept_work

# A file changed this recently could change again without its timestamps moving.
SETTLING_NS = 2_000_000_000


def hash_of(content: object) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()


def hash_file(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Sequence[str | Path], subject: str) -> list[str]:
    """The SHA-256 of each file, remembered in a list named after `subject`."""
    memo = kept_work() / "hashes" / subject
    known: dict[str, str] = {}
    with suppress(FileNotFoundError, msgspec.MsgspecError):
        known = msgspec.msgpack.decode(memo.read_bytes(), type=dict[str, str])
    settled_before = time.time_ns() - SETTLING_NS
    digests, remembered = [], {}
    for path in progress(paths, f"Hashing {subject}", "files") if paths else ():
        stat = os.stat(path)
        state = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        digests.append(known.get(state) or hash_file(path))
        if stat.st_ctime_ns < settled_before:
            remembered[state] = digests[-1]
    if remembered and remembered != known:
        with replacing(memo) as partial:
            partial.write_bytes(msgspec.msgpack.encode(remembered))
    return digests
