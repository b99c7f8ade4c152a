"""Content hashes. A file is read again only when its size, times or inode have changed."""

import ast
import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from vqa_pipeline.io.files import write_bytes
from vqa_pipeline.io.paths import PACKAGE, kept_work
from vqa_pipeline.io.progress import progress

# A file changed this recently could change again without its timestamps moving.
SETTLING_NS = 2_000_000_000


def hash_of(content: object) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()


def hash_file(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def hash_code(*parts: str) -> str:
    """Of these files or folders of the package, whatever their comments, layout and file names."""
    homes = [PACKAGE / part for part in parts]
    files = [file for home in homes for file in (home, *home.rglob("*.py")) if file.is_file()]
    return hash_of(sorted(ast.dump(ast.parse(file.read_bytes())) for file in files))


def hash_files(paths: Sequence[str | Path], subject: str, place: str = "") -> list[str]:
    """The SHA-256 of each file, remembered in a list named after `subject` and `place`."""
    states = [file_state(path) for path in paths]
    return remembered(states, lambda index: hash_file(paths[index]), subject, place)


def remembered_for_file(
    path: Path, names: Sequence[str], digest: Callable[[str], str], subject: str
) -> list[str]:
    """`digest` of each name within an archive, remembered until the archive changes."""
    state = file_state(path)
    states = [state and f"{state} {name}" for name in names]
    return remembered(states, lambda index: digest(names[index]), subject, str(path))


def file_state(path: str | Path) -> str | None:
    """What changes whenever the file does, or None if it is too fresh to tell."""
    stat = os.stat(path)
    if stat.st_ctime_ns > time.time_ns() - SETTLING_NS:
        return None
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def remembered(
    states: Sequence[str | None], digest: Callable[[int], str], subject: str, place: str
) -> list[str]:
    """`digest` of each index, which is kept under that index's state unless the state is None."""
    memo = kept_work() / "hashes" / hash_of([subject, os.fsencode(place)])[:16]
    known: dict[str | None, str] = {}
    with suppress(FileNotFoundError, msgspec.MsgspecError):
        known = msgspec.msgpack.decode(memo.read_bytes(), type=dict)
    digests = [known.get(state, "") for state in states]
    if new := [index for index, found in enumerate(digests) if not found]:
        for index in progress(new, f"Hashing {subject}", "files"):
            digests[index] = digest(index)
        # Two splits may share a list, so others' entries stay until there are too many.
        known = known if len(known) < 20 * len(states) + 100_000 else {}
        known |= {state: found for state, found in zip(states, digests, strict=True) if state}
        write_bytes(memo, msgspec.msgpack.encode(known))
    return digests
