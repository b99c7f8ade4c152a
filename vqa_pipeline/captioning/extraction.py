"""Filling a store with the stem's maps."""

from collections.abc import Sequence
from pathlib import Path

from vqa_pipeline.captioning.settings import PictureSettings
from vqa_pipeline.datasets.image_index import Picture
from vqa_pipeline.extractors.extract import extract_store
from vqa_pipeline.extractors.vgg_stem import VggStem
from vqa_pipeline.features.faults import FaultPolicy


def extract_maps(
    folder: Path, pictures: Sequence[Picture], stem: VggStem, settings: PictureSettings
) -> str:
    """Returns the cache's name."""
    policy = FaultPolicy(settings.unreadable == "skip", "set captioner.picture.unreadable to skip")
    return extract_store(folder, pictures, stem, settings.precision, policy)
