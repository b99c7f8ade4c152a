"""Reading a feature store. Records are memory-mapped, so memory does not grow with the store."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.features import layout
from vqa_pipeline.features.record import Regions, decode_record
from vqa_pipeline.io.checksums import damaged
from vqa_pipeline.io.files import read_versioned_json
from vqa_pipeline.io.parquet import read_table


class FeatureStore(Mapping[str, Regions]):
    """Maps a picture's id to its regions. It can be shared with loader workers."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest = read_versioned_json(
            self.folder / layout.MANIFEST_FILE, layout.Manifest, layout.FORMAT, layout.VERSION
        )
        index = read_table(self.folder / layout.INDEX_FILE)
        self.content_keys: list[str] = index["key"].to_pylist()
        self.region_counts: np.ndarray = index["regions"].to_numpy()
        self._shards: list[str] = index["shard"].to_pylist()
        self._rows = {image_id: row for row, image_id in enumerate(index["image_id"].to_pylist())}
        self._verified: dict[str, Path] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, image_id: object) -> bool:
        return image_id in self._rows

    def __getitem__(self, image_id: str) -> Regions:
        return self.at(self._rows[image_id])

    def rows_of(self, image_ids: Sequence[str]) -> np.ndarray:
        if missing := sorted(set(image_ids) - self._rows.keys()):
            raise InputError(f"{self.folder} has no features for the picture {some_of(missing)}")
        return np.array([self._rows[image_id] for image_id in image_ids], np.int64)

    def has_pictures_of(self, table: pa.Table) -> np.ndarray:
        """For each row, whether its picture was not skipped as unreadable."""
        skipped = pa.array(list(self.manifest.skipped), pa.string())
        return ~pc.is_in(table["image_id"], skipped).to_numpy()

    def at(self, row: int) -> Regions:
        with layout.open_shard(self._verify(self._shards[row])).begin() as transaction:
            record = transaction.get(self.content_keys[row].encode())
        if record is None:
            raise damaged(self.folder / layout.INDEX_FILE)
        return decode_record(record)

    def open_shards(self) -> None:
        """Check and open every shard now, after which several threads may read at once."""
        for shard in dict.fromkeys(self._shards):
            layout.open_shard(self._verify(shard))

    def _verify(self, shard: str) -> Path:
        if shard not in self._verified:
            path = self.folder / layout.SHARD_FOLDER / shard
            if not path.is_file() or layout.shard_name(path) != shard:
                raise damaged(path)
            self._verified[shard] = path
        return self._verified[shard]
