"""The files of a feature store, as its writer and its reader both know them."""

import hashlib
import os
import threading
from pathlib import Path
from typing import Any

import lmdb
import msgspec
import pyarrow as pa
import xxhash

from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.hub import EncoderId, Pretrained, split_revision
from vqa_pipeline.io.paths import VISION_ENCODER_FOLDER

FORMAT, VERSION = "feature store", 1
MANIFEST_FILE, INDEX_FILE, SHARD_FOLDER = "store.json", "index.parquet", "shards"

INDEX = pa.schema(
    {"image_id": pa.string(), "key": pa.string(), "shard": pa.string(), "regions": pa.int32()}
)


class ExtractorId(msgspec.Struct, frozen=True):
    """What made some features. Features of two extractors cannot stand in for each other.

    It names no source hash, device or precision, so that an upgrade strands no saved model.
    """

    kind: str
    algorithm: int  # raised when the same weights and settings begin to give other features
    weights_sha256: str | None
    settings: dict[str, Any]

    @property
    def is_imported(self) -> bool:
        return self.kind == "files"

    def network_in(self, folder: Path, parameter: str) -> Pretrained:
        """The pretrained encoder that it ran: the copy that was saved in `folder`, or by name."""
        identity, copy = EncoderId(str(self.weights_sha256), None), folder / VISION_ENCODER_FOLDER
        return Pretrained.restored(parameter, self.settings["network"], identity, copy)

    def unpinned(self) -> "ExtractorId":
        """What two are compared by. A revision says where weights lie; their hash says which."""
        settings = {
            k: split_revision(v)[0] if k == "network" else v for k, v in self.settings.items()
        }
        return msgspec.structs.replace(self, settings=settings)


class Manifest(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    extractor: ExtractorId
    feature_width: int
    object_names: list[str] = []
    attribute_names: list[str] = []
    skipped: dict[str, str] = {}  # the ids of pictures left out as unreadable, and why
    precision: str | None = None  # that the extractor ran in
    has_pooled: bool = False  # see extractors/base.py
    has_text_tower: bool = False
    checksum: str = BLANK


def shard_name(path: Path) -> str:
    """A shard is named by the hash of its bytes, so a damaged one shows before LMDB reads it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest() + ".lmdb"


def shards_in(folder: Path) -> list[Path]:
    """Of a store or a cache. Any other file beside them is the user's."""
    return sorted(folder.glob(f"{SHARD_FOLDER}/{'[0-9a-f]' * 32}.lmdb"))


def open_shard(path: Path) -> lmdb.Environment:
    """The one handle that this process may hold on a file, under whichever of its names.

    LMDB refuses a second handle, even through a hard link or in a forked child.
    """
    stat = path.stat()
    file = (stat.st_dev, stat.st_ino)
    with _opening:
        owner, shard = _handles.get(file, (None, None))
        if shard is None or owner != os.getpid():
            if shard is not None:
                shard.close()
            shard = lmdb.open(str(path), subdir=False, readonly=True, lock=False)
            _handles[file] = (os.getpid(), shard)
    return shard


_handles: dict[tuple[int, int], tuple[int, lmdb.Environment]] = {}
_opening = threading.Lock()
