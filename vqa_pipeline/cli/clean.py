"""vqa clean

A feature shard is one file under several names: in .vqa/, in data/ and in DVC's cache. DVC trusts
its cache and would link a deleted file straight back, so all of a file's names go together.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from vqa_pipeline.extractors.faster_rcnn.cache import ORIGIN
from vqa_pipeline.features.layout import INDEX_FILE, MANIFEST_FILE, shard_name, shards_in
from vqa_pipeline.io.files import is_written
from vqa_pipeline.io.paths import CHECKPOINTS, IMAGE_TOKENS, kept_work
from vqa_pipeline.io.progress import progress
from vqa_pipeline.pipeline.dvc_api import require_workspace

DATA, CACHE = Path("data"), Path(".dvc/cache/files/md5")
STORES = (DATA / "features", IMAGE_TOKENS, DATA / "captioning/features")


def feature_files() -> list[Path]:
    require_workspace()
    files = [store / name for store in STORES for name in (MANIFEST_FILE, INDEX_FILE)]
    files += [shard for store in STORES for shard in shards_in(store)]
    kept = _files_in(*(kept_work() / name for name in ("features", "detectors")))
    files = [*filter(is_written, [*files, ORIGIN]), *kept]
    # Cached shards are known by their content, since the cache may hold copies and not links.
    shards = {(path.stat().st_size, path.name) for path in files if path.suffix == ".lmdb"}
    sizes = {size for size, _ in shards}
    alike = (path for path in _files_in(CACHE) if path.stat().st_size in sizes)
    linked = set(map(_identity, files))
    return files + [
        path
        for path in alike
        if _identity(path) in linked or (path.stat().st_size, shard_name(path)) in shards
    ]


def checkpoint_files() -> list[Path]:
    require_workspace()
    return list(_files_in(*(kept_work() / CHECKPOINTS).glob("*/")))


def damaged_files() -> list[Path]:
    """The files whose bytes no longer have the hash that DVC cached them under."""
    require_workspace()
    damaged = set()
    for path in progress(list(_files_in(CACHE)), "Checking DVC's cache", "files"):
        with path.open("rb") as file:
            if hashlib.file_digest(file, "md5").hexdigest() != path.parent.name + path.stem:
                damaged.add(_identity(path))
    return [path for path in _files_in(DATA, kept_work(), CACHE) if _identity(path) in damaged]


def describe(files: list[Path]) -> str:
    places = [*STORES, DATA, kept_work(), CACHE]
    names = {next(place for place in places if path.is_relative_to(place)) for path in files}
    size = sum({_identity(path): path.stat().st_size for path in files}.values())
    return f"{len(files):,} files, {size / 1e6:,.0f} MB, in {', '.join(sorted(map(str, names)))}"


def _files_in(*folders: Path) -> Iterator[Path]:
    return (path for folder in folders for path in folder.rglob("*") if path.is_file())


def _identity(path: Path) -> tuple[int, int]:
    return path.stat().st_dev, path.stat().st_ino
