"""The feature store: each picture's regions, in LMDB shards."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vqa_pipeline.features.reader import FeatureStore

__all__ = ["FeatureStore"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that extraction neither loads the reader nor depends on its code.
    if name == "FeatureStore":
        from vqa_pipeline.features.reader import FeatureStore

        return FeatureStore
    raise AttributeError(name)
