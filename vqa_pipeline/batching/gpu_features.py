"""Features kept on the device, so that a batch is row numbers and not megabytes to fetch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.progress import progress
from vqa_pipeline.runtime.device import Hardware

LEFT_FOR_THE_MODEL = 8 << 30  # bytes of a GPU, or a quarter of it if that is more
MOST_ON_A_CPU = 128 << 20  # a small model with small features would wait for the store
PICTURES_IN_A_COPY = 512


@dataclass(frozen=True)
class DeviceRegions:
    features: Tensor  # [1 + regions, feature width] float16; row 0 is for filler
    boxes: Tensor  # [1 + regions, 4]
    first_rows: np.ndarray  # for each row of the store

    @classmethod
    def of(cls, store: FeatureStore, pictures: np.ndarray, device: torch.device) -> "DeviceRegions":
        counts = store.region_counts[pictures].astype(np.int64)
        first_rows = np.zeros(len(store), np.int64)
        first_rows[pictures] = 1 + np.cumsum(counts) - counts
        rows, width = 1 + int(counts.sum()), store.manifest.feature_width
        resident = cls(
            torch.zeros(rows, width, dtype=torch.float16, device=device),
            torch.zeros(rows, 4, device=device),
            first_rows,
        )
        starts = range(0, len(pictures), PICTURES_IN_A_COPY)
        for start in progress(starts, "Loading features", "blocks"):
            some = slice(start, start + PICTURES_IN_A_COPY)
            first, count = first_rows[pictures[start]], int(counts[some].sum())
            features, boxes = stack_regions([store.at(row) for row in pictures[some]], count)
            resident.features[first : first + count] = features
            resident.boxes[first : first + count] = boxes
        return resident

    def rows_of(self, pictures: np.ndarray, counts: np.ndarray, rows: int) -> Tensor:
        """[rows]: where a batch's regions lie."""
        shifts = self.first_rows[pictures] - (np.cumsum(counts) - counts)
        real = np.arange(counts.sum()) + shifts.repeat(counts)
        return torch.from_numpy(np.pad(real, (0, rows - len(real))))


def has_room_for(store: FeatureStore, pictures: np.ndarray, hardware: Hardware) -> bool:
    size = int(store.region_counts[pictures].sum()) * (2 * store.manifest.feature_width + 16)
    if not hardware.on_gpu:
        return size <= MOST_ON_A_CPU
    free, total = torch.cuda.mem_get_info(hardware.device)
    return hardware.uses_graphs and size <= free - max(LEFT_FOR_THE_MODEL, total // 4)


def stack_regions(pictures: list[Regions], rows: int) -> tuple[Tensor, Tensor]:
    """Features [rows, width], and boxes [rows, 4] as fractions of their pictures' sides."""
    counts, first = [len(picture.boxes) for picture in pictures], pictures[0].features
    features, boxes = np.zeros((rows, first.shape[1]), first.dtype), np.zeros((rows, 4), np.float32)
    np.concatenate([picture.features for picture in pictures], out=features[: sum(counts)])
    np.concatenate([picture.boxes for picture in pictures], out=boxes[: sum(counts)])
    sides = np.array([2 * (picture.width, picture.height) for picture in pictures], np.float32)
    boxes[: sum(counts)] /= sides.clip(min=1).repeat(counts, axis=0)
    return torch.from_numpy(features), torch.from_numpy(boxes)
