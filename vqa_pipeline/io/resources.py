"""The user's own files: finding them, reading them, and stamping them by content.

A location is a path or an http(s) address. It may go on inside a zip, as in `a.zip/train.json`,
and an address may end in `#sha256=HASH`.

No user path is a DVC dependency. The `sources` stage writes a stamp of each input instead, so
that touching or moving a file re-runs nothing and editing one always does.
"""

import gzip
import io
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from types import UnionType
from typing import IO, Any, TypeVar, cast
from urllib.parse import urljoin, urlsplit

from vqa_pipeline.errors import InputError, MissingInput, some_of
from vqa_pipeline.io.downloads import fetch, place_of
from vqa_pipeline.io.files import decode_json
from vqa_pipeline.io.hashing import hash_files
from vqa_pipeline.io.limits import (
    MAX_LINE_BYTES,
    BoundedExpansion,
    archive_faults_as,
    require_modest_zip,
)
from vqa_pipeline.io.paths import workspace_root

T = TypeVar("T")

BUFFER_BYTES = 1 << 18


@dataclass(frozen=True)
class Input:
    """A file or folder, with the parameter that names it, for error messages."""

    parameter: str
    location: str
    root: str = "."
    wanted_ending: str = ""  # picks among a zip's files when the location names none
    telling_name: str = ""  # for a file whose name, and not only its bytes, has a meaning

    def __str__(self) -> str:
        return f"{self.parameter} ({self.whole})"

    @cached_property
    def whole(self) -> str:
        if _is_address(self.location) or self.location.startswith(("/", "~")):
            return self.location
        if _is_address(self.root):
            return f"{self.root.rstrip('/')}/{self.location}"
        return str(Path(self.root, self.location))

    @cached_property
    def is_remote(self) -> bool:
        return _is_address(self.whole)

    @property
    def is_here(self) -> bool:
        """Whether it can be read without a download."""
        outer = self._parts[0]
        return (place_of(outer) if self.is_remote else _local(outer)).exists()

    @property
    def member(self) -> str:
        """The part of the location that lies inside a zip."""
        return self._parts[1]

    def path(self) -> Path:
        """The file or folder on this machine, downloaded first if need be."""
        outer, _, sha256 = self._parts
        if self.is_remote:
            return fetch(outer, sha256, self.parameter)
        if not (path := _local(outer)).exists():
            raise MissingInput(f"{self} does not exist")
        return path

    def file(self) -> Path:
        if (path := self.path()).is_dir():
            raise InputError(f"{self} is a folder, not a file")
        return path

    def beside(self, name: str) -> "Input":
        """The input that `name` stands for when this file refers to it."""
        if self.is_remote:
            return replace(self, location=urljoin(self.whole, name))
        return replace(self, location=os.path.join(os.path.dirname(self.whole), name), root=".")

    def name(self) -> str:
        """The name of the file that `open` reads, in lower case and without any `.gz`."""
        with self._opened() as (name, _):
            return name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._opened() as (_, file):
            yield file

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def lines(self) -> Iterator[bytes]:
        with self.open() as file:
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise InputError(f"{self} has a line of over {MAX_LINE_BYTES:,} bytes")
                yield line

    def read_json(self, kind: type[T] | UnionType) -> T:
        return decode_json(self.read_bytes(), cast(type[T], kind), str(self))

    @contextmanager
    def _opened(self) -> Iterator[tuple[str, IO[bytes]]]:
        path = self.file()
        damaged = archive_faults_as(lambda error: InputError(f"{self} is damaged: {error}"))
        with damaged, ExitStack() as stack:
            name = path.name
            file: Any = stack.enter_context(path.open("rb"))
            if name.lower().endswith(".zip"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                name = self._choose_member(archive)
                file = io.BufferedReader(stack.enter_context(archive.open(name)), BUFFER_BYTES)
            if name.lower().endswith(".gz"):
                bounded = BoundedExpansion(stack.enter_context(gzip.open(file)), file, self)
                file = io.BufferedReader(bounded, BUFFER_BYTES)
            yield PurePosixPath(name).name.lower().removesuffix(".gz"), file

    def _choose_member(self, archive: zipfile.ZipFile) -> str:
        names = list(list_zip(archive, self))
        ending = f"/{self.member}" if self.member else self.wanted_ending
        chosen = [name for name in names if f"/{name}".endswith(ending)]
        if len(names) == 1 and not self.member:
            return names[0]
        if len(chosen) != 1:
            raise InputError(
                f"{self} must name one file in the zip, as ARCHIVE.zip/FILE; it holds "
                f"{some_of(names) or 'none'}"
            )
        return chosen[0]

    @cached_property
    def _parts(self) -> tuple[str, str, str | None]:
        """The file or folder itself, what lies inside it, and its checksum."""
        location, sha256 = self.whole, None
        if self.is_remote:
            location, _, fragment = location.partition("#")
            if fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", fragment):
                raise InputError(f"{self}: after # must come sha256= and 64 hexadecimal digits")
            sha256 = fragment.removeprefix("sha256=").lower() or None
        match = re.fullmatch(r"(.*?\.zip)/(.*)", location, re.IGNORECASE)
        if match and (self.is_remote or _local(match[1]).is_file()):
            return match[1], match[2].strip("/"), sha256
        return location, "", sha256


def list_zip(archive: zipfile.ZipFile, source: Input) -> dict[str, zipfile.ZipInfo]:
    """A zip's files by name, without hidden ones."""
    require_modest_zip(archive, source.path().stat().st_size, source)
    members = {
        info.filename: info
        for info in archive.infolist()
        if not info.is_dir() and not any(map(is_hidden, info.filename.split("/")))
    }
    if any(info.flag_bits & 1 for info in members.values()):
        raise InputError(f"{source} is protected by a password; unpack it first")
    return members


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name == "__MACOSX"


def stamp(subject: str, inputs: Sequence[Input]) -> list[list[str]]:
    """Each input's parameter, with its address or else the hash of its bytes."""
    local = [source for source in inputs if not source.is_remote]
    digests = iter(hash_files([source.file() for source in local], subject))
    return [
        [source.parameter, source.whole]
        if source.is_remote
        else [source.parameter, next(digests), source.member or source.telling_name]
        for source in inputs
    ]


def _is_address(location: str) -> bool:
    return location.lower().startswith(("http://", "https://")) and bool(urlsplit(location).netloc)


def _local(location: str) -> Path:
    return Path(os.path.join(workspace_root(), os.path.expanduser(location)))
