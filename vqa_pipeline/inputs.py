"""The user's own files: finding them, reading them, and stamping them by content.

No user path is a DVC dependency. The `sources` stage writes a stamp of each input instead, so
that touching or moving a file re-runs nothing and editing one always does.
"""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar, cast

from vqa_pipeline.console import InputError
from vqa_pipeline.files import decode_json, read_json
from vqa_pipeline.hashes import hash_files
from vqa_pipeline.workspace import workspace_root

T = TypeVar("T")

STAMPS = Path("data/sources")


@dataclass(frozen=True)
class Input:
    """A file or folder, with the parameter that names it, for error messages."""

    parameter: str
    location: str
    root: str = "."

    def __str__(self) -> str:
        return f"{self.parameter} ({self._given()})"

    def path(self) -> Path:
        path = workspace_root() / self._given()
        if not path.exists():
            raise InputError(f"{self} does not exist")
        return path

    def file(self) -> Path:
        if self.path().is_dir():
            raise InputError(f"{self} is a folder, not a file")
        return self.path()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        path = self.file()
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                yield cast(IO[bytes], file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self} is damaged: {error}") from None

    def read_json(self, kind: type[T]) -> T:
        with self.open() as file:
            return decode_json(file.read(), kind, str(self))

    def _given(self) -> Path:
        return Path(self.root).expanduser() / Path(self.location).expanduser()


def stamp(subject: str, inputs: Sequence[Input]) -> dict[str, str]:
    digests = hash_files([source.file() for source in inputs], subject)
    return {source.parameter: digest for source, digest in zip(inputs, digests, strict=True)}


def check_stamp(subject: str, inputs: Sequence[Input]) -> None:
    """Stop if DVC would file a result under the stamp of other content than was read."""
    stamped, current = read_json(STAMPS / f"{subject}.json", dict), stamp(subject, inputs)
    for parameter in sorted(stamped.keys() | current.keys()):
        if stamped.get(parameter) != current.get(parameter):
            raise InputError(f"{parameter} changed after the sources stage; run `dvc repro`")
