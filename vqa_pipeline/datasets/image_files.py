"""Pictures in folders and zips: finding the file that a question means, and reading it."""

import hashlib
import os
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from vqa_pipeline.errors import InputError, PictureError, some_of
from vqa_pipeline.io.hashing import hash_files, remembered_for_file
from vqa_pipeline.io.limits import MAX_PICTURE_BYTES, archive_faults_as
from vqa_pipeline.io.resources import Input, is_hidden, list_zip

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"),
    *(".heic", ".heif", ".jxl", ".jp2", ".dcm", ".dng", ".svg"),  # to be reported, not passed over
)

_NUMBER_AT_END = re.compile(r"(?:^|[/_-])0*([0-9]+)(?:\.[a-zA-Z]+)*$")


def number_in(name: str) -> str | None:
    """The number that ends a file's name, as 42 ends COCO_val2014_000000000042.jpg."""
    match = _NUMBER_AT_END.search(name)
    return match and match[1]


class Pictures:
    """The files of some folders or zips. Nothing is listed or downloaded until it is needed."""

    def __init__(self, sources: Sequence[Input], numbered: bool = False) -> None:
        self.sources, self.numbered = sources, numbered
        self._by_ending = cache(self._index_endings)

    def __str__(self) -> str:
        return " and ".join(map(str, self.sources))

    @cached_property
    def _places(self) -> list["_Folder | _Zip"]:
        return [_Folder(s) if s.path().is_dir() else _Zip(s) for s in self.sources]

    def files(self) -> list[tuple[int, str]]:
        """Each file that is not hidden: the number of its place, and its path within that."""
        return [(n, file) for n, place in enumerate(self._places) for file in sorted(place.files())]

    def find(self, name: str) -> tuple[int, str] | None:
        """The file with this number, or whose path ends in this name.

        A name may differ from the file's in letter case and leave out its extension, so long as
        no file fits better and no other fits as well.
        """
        found = self._by_number.get(name, []) if self.numbered else self._named(name)
        if len(found) > 1:
            listed = some_of([file for _, file in found])
            raise InputError(f"{self} has several files for picture {name}: {listed}")
        return found[0] if found else None

    def keys(self, files: Sequence[tuple[int, str]]) -> list[str]:
        """The hash of each file's bytes."""
        keys: dict[tuple[int, str], str] = {}
        for n, place in enumerate(self._places):
            own = [file for number, file in files if number == n]
            keys.update(zip(((n, file) for file in own), place.keys(own), strict=True))
        return [keys[file] for file in files]

    def read(self, file: tuple[int, str], key: str | None) -> bytes:
        data = self._places[file[0]].read(file[1])
        if key and hashlib.sha256(data).hexdigest() != key:
            raise InputError(f"{file[1]} changed after the images stage; run `dvc repro`")
        return data

    @cached_property
    def _by_number(self) -> dict[str | None, list[tuple[int, str]]]:
        index = defaultdict(list)
        for n, file in self.files():
            if is_picture(file):
                index[number_in(file)].append((n, file))
        return index

    def _index_endings(self, parts: int) -> dict[str, list[tuple[int, str]]]:
        """The files by so many last parts of their paths, since all may be named source.png."""
        index = defaultdict(list)
        for n, file in self.files():
            ending = "/".join(_folded(f"{self._places[n].root}/{file}").split("/")[-parts:])
            for spelling in {ending, without_extension(ending)}:
                index[spelling].append((n, file))
        return index

    @cached_property
    def _exact(self) -> dict[str, list[tuple[int, str]]]:
        exact = defaultdict(list)
        for n, file in self.files():
            exact[unicodedata.normalize("NFC", file)].append((n, file))
        return exact

    def _named(self, name: str) -> list[tuple[int, str]]:
        if (name := os.path.normpath(name)) in self._exact:
            return self._exact[name]
        ending = _folded(name).lstrip("/")
        return self._by_ending(ending.count("/") + 1).get(ending, [])


def is_picture(file: str) -> bool:
    return file.lower().endswith(SUFFIXES)


def without_extension(name: str) -> str:
    return name.rpartition(".")[0] if is_picture(name) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _key_of_unreadable(file: str) -> str:
    """Any key will do, since extraction reports the file with all the others that it cannot use."""
    return hashlib.sha256(os.fsencode(file)).hexdigest()


def _require_modest(size: int) -> None:
    if size > MAX_PICTURE_BYTES:
        raise PictureError(f"it has more than {MAX_PICTURE_BYTES:,} bytes")


class _Folder:
    def __init__(self, source: Input) -> None:
        self.source, self.root = source, os.path.normpath(source.path())

    def files(self) -> Iterator[str]:
        visited = set()
        for folder, children, files in os.walk(self.root, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:  # a link that leads in a circle
                children.clear()
                continue
            visited.add(real)
            children[:] = sorted(child for child in children if not is_hidden(child))
            prefix = os.path.join(folder, "")[len(self.root) + 1 :]
            yield from (prefix + file for file in files if not is_hidden(file))

    def keys(self, files: Sequence[str]) -> list[str]:
        paths = [f"{self.root}/{file}" for file in files]
        readable = [path for path in paths if os.access(path, os.R_OK)]
        keys = dict(
            zip(readable, hash_files(readable, self.source.parameter, self.root), strict=True)
        )
        return [
            keys.get(path) or _key_of_unreadable(file)
            for path, file in zip(paths, files, strict=True)
        ]

    def read(self, file: str) -> bytes:
        try:
            with open(f"{self.root}/{file}", "rb") as opened:
                _require_modest(os.fstat(opened.fileno()).st_size)
                return opened.read()
        except (FileNotFoundError, PermissionError) as error:
            raise PictureError(f"it cannot be opened ({error.strerror})") from None


class _Zip:
    def __init__(self, source: Input) -> None:
        self.source, self.path = source, source.path()
        self.root = os.path.normpath(self.path.with_suffix("") / source.member)
        with archive_faults_as(
            lambda _: InputError(f"{source} is neither a folder nor a whole zip file")
        ):
            self.archive = zipfile.ZipFile(self.path)
        prefix = f"{source.member}/" if source.member else ""
        members = {_true_name(info): info for info in list_zip(self.archive, source).values()}
        self.members = {
            name.removeprefix(prefix): info
            for name, info in members.items()
            if name.startswith(prefix)
        }

    def files(self) -> Iterable[str]:
        return self.members

    def keys(self, files: Sequence[str]) -> list[str]:
        def key_of(name: str) -> str:
            try:
                return hashlib.sha256(self._read(self.archive.getinfo(name))).hexdigest()
            except PictureError:
                return _key_of_unreadable(name)

        names = [self.members[file].filename for file in files]
        return remembered_for_file(self.path, names, key_of, self.source.parameter)

    def read(self, file: str) -> bytes:
        return self._read(self.members[file])

    def _read(self, member: zipfile.ZipInfo) -> bytes:
        _require_modest(member.file_size)
        with archive_faults_as(lambda error: PictureError(f"it is damaged in its zip ({error})")):
            return self.archive.read(member)


def _true_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux tools write UTF-8 names without the flag that says so."""
    try:
        is_flagged = member.flag_bits & 0x800
        return member.filename if is_flagged else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename
