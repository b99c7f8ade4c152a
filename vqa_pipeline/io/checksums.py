"""Files that carry their own checksum, so that damage is an error and never a wrong number.

The writer puts BLANK in any text field of the file, and its zeros become the hash of the whole.
"""

from pathlib import Path

import xxhash

from vqa_pipeline.errors import InputError

LABEL = b"xxh3-128 of this file: "
ZEROS = b"0" * 32
BLANK = (LABEL + ZEROS).decode()
REMEDY = "restore it from a copy, or run `vqa clean --damaged`, then `dvc repro`"


def signed(data: bytes) -> bytes:
    before, label, after = data.rpartition(LABEL)
    return b"".join([before, label, xxhash.xxh3_128_hexdigest(data).encode(), after[len(ZEROS) :]])


def read_checked(path: Path) -> bytes:
    return checked(path.read_bytes(), path)


def checked(data: bytes, path: Path) -> bytes:
    """Release 0.1 wrote no checksums, so a file without one passes."""
    text = data.replace(b"\r\n", b"\n") if path.suffix == ".json" else data  # as git may leave it
    before, label, after = text.rpartition(LABEL)
    if label and signed(b"".join([before, label, ZEROS, after[len(ZEROS) :]])) != text:
        raise damaged(path)
    return data


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged; {REMEDY}")
