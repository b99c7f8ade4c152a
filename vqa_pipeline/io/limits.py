"""Limits on users' input, set above what real data reaches. docs/reliability.md lists them."""

import errno
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from vqa_pipeline.errors import InputError

MAX_QUESTIONS = 20_000_000  # in one file
MAX_TEXT_LENGTH = 10_000  # characters in a question or an answer
MAX_EXPANSION, EXPANSION_ALWAYS_ALLOWED = 200, 256 << 20
MAX_PICTURE_BYTES, MAX_PIXELS = 2 << 30, 170_000_000
MAX_METADATA_BYTES = 64 << 20  # of text or colour profile in a PNG file, unpacked
MAX_LINE_BYTES = 256 << 20  # in a file of word vectors or features


@contextmanager
def archive_faults_as(own_error: Callable[[Exception], InputError]) -> Iterator[None]:
    """A damaged archive fails in many ways. A failing disk is another matter, and passes."""
    faults = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError, EOFError)
    try:
        yield
    except (*faults, UnicodeError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise own_error(error) from None


def require_modest_expansion(packed: int, unpacked: int, name: object) -> None:
    if unpacked > max(MAX_EXPANSION * packed, EXPANSION_ALWAYS_ALLOWED):
        raise InputError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which real data does "
            "not; if it is sound, unpack it first"
        )


def require_modest_zip(archive: zipfile.ZipFile, packed: int, name: object) -> None:
    """zipfile never reads more of a member than the size that is listed for it."""
    require_modest_expansion(packed, sum(info.file_size for info in archive.infolist()), name)


def require_few_questions(count: int, name: object) -> None:
    if count > MAX_QUESTIONS:
        raise InputError(f"{name} has more than {MAX_QUESTIONS:,} rows, which is the limit")


class BoundedExpansion(io.RawIOBase):
    """An unpacking stream that does not say its size beforehand, as gzip's does not."""

    def __init__(self, unpacked: io.BufferedIOBase, packed: IO[bytes], name: object) -> None:
        self._unpacked, self._packed, self._name, self._count = unpacked, packed, name, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        self._count += count
        require_modest_expansion(self._packed.tell(), self._count, self._name)
        return count
