"""The feature store: each picture's regions, in LMDB shards."""

from vqa_pipeline.features.reader import FeatureStore

__all__ = ["FeatureStore"]
