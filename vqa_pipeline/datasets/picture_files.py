"""Finding the file that a question's picture id stands for."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from vqa_pipeline.console import InputError, some_of
from vqa_pipeline.hashes import hash_files
from vqa_pipeline.inputs import Input

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif")
_NUMBER_AT_END = re.compile(r"(?:^|[/_-])0*([0-9]+)\.[a-zA-Z]+$")


class PictureFolder:
    """The pictures in a folder and the folders below it, named by their relative paths."""

    def __init__(self, source: Input) -> None:
        self.source = source
        self.root = str(source.path())
        if not os.path.isdir(self.root):
            raise InputError(f"{source} is not a folder")

    def names(self) -> list[str]:
        names = []
        for folder, children, files in os.walk(self.root, followlinks=True):
            children[:] = [child for child in children if not child.startswith(".")]
            prefix = os.path.join(folder, "")[len(self.root) + 1 :]
            names += [
                prefix + file
                for file in files
                if file.lower().endswith(SUFFIXES) and not file.startswith(".")
            ]
        return sorted(names)

    def find_numbered(self, numbers: Sequence[str]) -> dict[str, str]:
        """The file whose name ends in each number, as COCO_val2014_000000000042.jpg does in 42."""
        by_number = defaultdict(list)
        for name in self.names():
            if match := _NUMBER_AT_END.search(name):
                by_number[match[1]].append(name)
        for number in numbers:
            if len(by_number[number]) > 1:
                raise InputError(
                    f"{self.source} has several files for picture {number}: "
                    f"{some_of(by_number[number])}"
                )
        return {number: by_number[number][0] for number in numbers if by_number[number]}

    def keys(self, names: Sequence[str]) -> list[str]:
        """A key that changes when, and only when, a picture's bytes do."""
        paths = [os.path.join(self.root, name) for name in names]
        try:
            return hash_files(paths, self.source.parameter)
        except FileNotFoundError as error:
            missing = os.path.relpath(error.filename, self.root)
            raise InputError(f"{self.source} lacks the picture {missing}") from None

    def read(self, name: str, key: str) -> bytes:
        with open(os.path.join(self.root, name), "rb") as file:
            data = file.read()
        if hashlib.sha256(data).hexdigest() != key:
            raise InputError("it changed after the images stage; run `dvc repro`")
        return data
