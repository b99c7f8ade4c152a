"""What frozen text encoders have given, kept in .vqa/ by content so that none works twice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Generic, TypeVar

import numpy as np

from vqa_pipeline.features.cache import SAMPLE_SIZE, FeatureCache, cache_name, open_cache
from vqa_pipeline.features.record import Regions, encode_record, is_same
from vqa_pipeline.io.hashing import hash_code, hash_of
from vqa_pipeline.io.progress import progress

T = TypeVar("T")

# With all that makes the picture tokens which a question encoder may read.
CODE = ("io", "runtime", "features", "extractors", "models/nn", "batching")
LIBRARIES = ("pillow", "transformers")
GROUP = 256  # is encoded whole, so that an interruption changes no batch and no rounding


@dataclass(frozen=True)
class CachedEncodings:
    cache: FeatureCache
    keys: list[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, number: int) -> np.ndarray:
        return self.cache.regions(self.keys[number]).features

    def lengths(self) -> list[int]:
        return [self.cache.shape(key)[0] for key in self.keys]


@dataclass(frozen=True)
class Job(Generic[T]):
    subject: object  # all but the item that decides its values
    what: str  # such as "texts with BERT"
    encode: Callable[[list[T]], Iterable[tuple[int, np.ndarray]]]  # each item's number and rows
    bytes_for: Callable[[list[T]], int]
    in_shard: int | None = None

    def run(self, items: Sequence[T]) -> list[np.ndarray]:
        encoded = dict(self.encode(list(items)))
        return [encoded[number] for number in range(len(items))]

    def kept(self, items: Sequence[T]) -> CachedEncodings:
        """Only what this workspace has never encoded is encoded now. Neighbours share batches."""
        keys = [hash_of(item)[:32] for item in items]
        item_of = dict(zip(keys, items, strict=True))

        def holds(older: FeatureCache, found: list[str]) -> bool:
            longest = max(found, key=lambda key: len(str(item_of[key])))
            sample = [longest, *sorted(found)[:SAMPLE_SIZE]]
            encoded = self.encode([item_of[key] for key in sample])
            return all(is_same(_as_regions(new), older.regions(sample[n])) for n, new in encoded)

        code = [hash_code(*CODE), *map(version, LIBRARIES)]
        with open_cache(cache_name(self.subject, code)) as cache:
            cache.inherit(item_of, holds)
            missing = [item for key, item in item_of.items() if key not in cache]
            said = f"Encoding {len(missing):,} of {len(item_of):,} {self.what}"
            if missing:
                said += f", which takes {self.bytes_for(missing) / 1e6:,.1f} MB of disk"
            print(said, flush=True)
            if not all(map(cache.is_flushed, keys)):
                self._fill(cache, item_of, len(missing))
        return CachedEncodings(cache, keys)

    def _fill(self, cache: FeatureCache, item_of: dict[str, T], missing: int) -> None:
        with progress(range(missing), "Encoding", "texts") as bar:
            for members in cache.plan_shards(list(item_of), self.in_shard):
                for group in (members[n : n + GROUP] for n in range(0, len(members), GROUP)):
                    if new := sum(key not in cache for key in group):
                        for n, rows in self.encode([item_of[key] for key in group]):
                            cache.add(group[n], encode_record(_as_regions(rows)))
                        bar.update(new)
                cache.flush(members)


def _as_regions(rows: np.ndarray) -> Regions:
    return Regions(rows, np.zeros((len(rows), 4)), 0, 0)
