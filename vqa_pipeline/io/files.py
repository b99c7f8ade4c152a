"""Whole files or none: outputs are written under a temporary name and renamed."""

import errno
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash
from filelock import FileLock, Timeout

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.checksums import REMEDY, read_checked, signed

T = TypeVar("T")

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# DVC needs every output to exist, so these stand in for those that a run has not made.
NOT_RUN = b"`dvc repro captioning/dvc.yaml` makes this.\n"
UNUSED = b"This run has no use for this file.\n"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a free path; the file or folder left there becomes `target` if nothing fails.

    Outputs are hard links into DVC's cache, so writing one in place would damage the cache.
    """
    # Not the process id, which another machine or container on this file system may share.
    partial = target.with_name(f"{target.name}.{os.urandom(4).hex()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if partial.is_dir():
            _remove(target)
        partial.replace(target)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"{target} cannot be written ({os.strerror(error.errno)}). Finished work is kept; "
            "free some space and run this again"
        ) from None
    finally:
        _remove(partial)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    with replacing(target) as partial:
        partial.mkdir()
        yield partial


def require_free(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists already")


def remove_partials(folder: Path, name: str = "*") -> None:
    """What killed runs left half written. The caller must hold the lock that writers take."""
    for partial in folder.glob(f"{name}.*.partial"):
        _remove(partial)


@contextmanager
def locked(path: Path, holder: str) -> Iterator[None]:
    """Runs side by side take turns. The lock goes with its process, however that ends."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for {holder} to finish", flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def encode_json(content: object, indent: int = 2) -> bytes:
    return msgspec.json.format(msgspec.json.encode(content), indent=indent) + b"\n"


def write_json(path: Path, content: object, indent: int = 2) -> None:
    write_bytes(path, encode_json(content, indent))


def write_checksummed(path: Path, content: object) -> None:
    """The JSON of a struct whose last field is a blank checksum."""
    write_bytes(path, signed(encode_json(content)))


def is_written(path: Path) -> bool:
    """Whether it is a file, and no placeholder."""
    is_short = path.is_file() and path.stat().st_size <= len(NOT_RUN)
    return path.read_bytes() not in (NOT_RUN, UNUSED) if is_short else path.is_file()


def keep_copy(path: Path) -> Path:
    """As NAME.1.bak, or with the next free number."""
    names, content = (Path(f"{path}.{number}.bak") for number in count(1)), path.read_bytes()
    copy = next(name for name in names if not name.exists() or name.read_bytes() == content)
    write_bytes(copy, content)
    return copy


def fill_folder(folder: Path, files: Mapping[str, bytes | Path]) -> None:
    """Replace what was last put here in this way. Any other file stays, or else a copy of it."""
    if folder.is_file() and not is_written(folder):
        folder.unlink()
    record = folder / ".written.json"
    before = read_json(record, dict[str, str]) if record.exists() else {}
    now = {name: _digest(data) for name, data in files.items()}
    for name in before | now:
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} lies outside {folder}")
        found = _digest(path) if path.is_file() else None
        if name in now and found != now[name]:
            if found not in (None, before.get(name)):
                print(f"{path} is replaced, and kept as {keep_copy(path)}")
            with _opened(files[name]) as source, replacing(path) as new, new.open("wb") as target:
                shutil.copyfileobj(source, target)
        elif name not in now and found == before[name]:
            path.unlink()
    if now != before:
        write_json(record, now)


def _opened(content: bytes | Path) -> io.BufferedIOBase:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _digest(content: bytes | Path) -> str:
    with _opened(content) as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def read_checksummed(path: Path, kind: type[T]) -> T:
    data = read_checked(path)
    try:
        return decode_json(data, kind, str(path))
    except InputError as error:
        raise InputError(f"{error}; {REMEDY}") from None


def link(source: Path, target: Path) -> None:
    """A hard link, or a copy on a file system that has none."""
    with replacing(target) as partial:
        try:
            os.link(source, partial)
        except OSError:
            shutil.copyfile(source, partial)


def link_outputs(source: Path | None, target: Path, names: Iterable[str]) -> None:
    """With no `source`, placeholders."""
    for name in names:
        link(source / name, target / name) if source else write_bytes(target / name, UNUSED)


def decode_text(data: bytes, name: object) -> str:
    """UTF-8, with or without a byte-order mark, or UTF-16."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}, is not UTF-8; save the file as UTF-8") from None


def read_json(path: Path, kind: type[T]) -> T:
    return decode_json(path.read_bytes(), kind, str(path))


def decode_json(data: bytes, kind: type[T], name: str) -> T:
    """Parse and validate in one pass, building only the fields that `kind` declares."""
    try:
        encoding = json.detect_encoding(data)
        return msgspec.json.decode(
            data if encoding == "utf-8" else data.decode(encoding), type=kind
        )
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name} cannot be read: {error}") from None


class _Format(msgspec.Struct):
    format: str
    version: int


def read_versioned_json(path: Path, kind: type[T], name: str, newest: int) -> T:
    """Read the description of a saved folder, refusing one that a later release wrote."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a {name}: it has no {path.name}")
    try:
        found = read_json(path, _Format)
    except InputError as error:
        raise InputError(f"{error}; {REMEDY}") from None
    if found.format != name:
        raise InputError(f"{path.parent} is a {found.format}, not a {name}")
    if found.version > newest:
        raise InputError(
            f"{path.parent} is a {name} of version {found.version}, and this release reads "
            f"up to version {newest}; upgrade vqa-pipeline"
        )
    return read_checksummed(path, kind)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
