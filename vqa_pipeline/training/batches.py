"""From encoded questions and the feature store to packed batches on a device."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader, Dataset

from vqa_pipeline.console import InputError
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.models.packing import Batch, Packing
from vqa_pipeline.tables import flatten
from vqa_pipeline.text.tokens import PAD

# Row counts are rounded up to this, so that kernels prepared for one batch serve the next.
ROW_MULTIPLE = 64


@dataclass(frozen=True)
class Examples:
    """Questions as flat arrays, which loader workers share without copying."""

    store: FeatureStore
    pictures: np.ndarray  # [questions] rows of the store
    token_ids: np.ndarray  # [questions, max_tokens]

    @classmethod
    def of(cls, table: pa.Table, store: FeatureStore) -> "Examples":
        token_ids = flatten(table["token_ids"])[0].to_numpy()
        token_ids = token_ids.reshape(len(table), table["token_ids"].type.list_size)
        return cls(store, store.rows_of(table["image_id"].to_pylist()), token_ids)

    def __len__(self) -> int:
        return len(self.pictures)

    def with_wrong_pictures(self, seed: int) -> "Examples":
        """The same questions, with every picture swapped for another of theirs."""
        distinct, inverse = np.unique(self.pictures, return_inverse=True)
        cycle = np.random.default_rng(seed).permutation(len(distinct))
        swapped = np.empty_like(distinct)
        swapped[cycle] = distinct[np.roll(cycle, 1)]
        return replace(self, pictures=swapped[inverse])

    def batch(self, questions: np.ndarray, dtype: torch.dtype) -> Batch:
        pictures = [self.store.at(row) for row in self.pictures[questions]]
        return make_batch(self.token_ids[questions], pictures, dtype)


@dataclass(frozen=True)
class Targets:
    """Soft scores, kept sparse until a batch needs them."""

    answer_ids: pa.ListArray
    scores: pa.ListArray
    answers: int

    @classmethod
    def of(cls, table: pa.Table, answers: int) -> "Targets":
        return cls(table["answer_ids"].combine_chunks(), table["scores"].combine_chunks(), answers)

    def dense(self, questions: np.ndarray) -> Tensor:
        answer_ids, rows = flatten(pa.chunked_array([self.answer_ids.take(questions)]))
        dense = np.zeros((len(questions), self.answers), np.float32)
        dense[rows, answer_ids.to_numpy()] = self.scores.take(questions).flatten().to_numpy()
        return torch.from_numpy(dense)


def has_features(table: pa.Table, store: FeatureStore) -> np.ndarray:
    """For each question, whether its picture was not skipped as unreadable."""
    skipped = pa.array(list(store.manifest.skipped), pa.string())
    return ~pc.is_in(table["image_id"], skipped).to_numpy()


def make_batch(
    token_ids: np.ndarray,
    pictures: Sequence[Regions],
    dtype: torch.dtype = torch.float32,
    row_multiple: int = ROW_MULTIPLE,
) -> Batch:
    def packing(lengths: np.ndarray) -> Packing:
        return Packing.of(lengths, -(-lengths.sum() // row_multiple) * row_multiple, lengths.max())

    # A question with no words is read as one padding word, so attention has something to weigh.
    words = packing(np.maximum((token_ids != PAD).sum(1), 1))
    counts = np.array([len(picture.boxes) for picture in pictures])
    regions = packing(counts)
    rows, first = len(regions.row_is_real), pictures[0].features
    features = np.zeros((rows, first.shape[1]), first.dtype)
    boxes = np.zeros((rows, 4), np.float32)
    np.concatenate([picture.features for picture in pictures], out=features[: counts.sum()])
    np.concatenate([picture.boxes for picture in pictures], out=boxes[: counts.sum()])
    sides = np.array([2 * (picture.width, picture.height) for picture in pictures], np.float32)
    boxes[: counts.sum()] /= sides.clip(min=1).repeat(counts, axis=0)
    tokens = torch.from_numpy(token_ids[:, : words.mask.shape[1]].astype(np.int64))
    return Batch(
        tokens, words, torch.from_numpy(features).to(dtype), torch.from_numpy(boxes), regions
    )


def load_batches(
    examples: Examples,
    order: Sequence[np.ndarray],
    hardware: Hardware,
    targets: Targets | None = None,
) -> Iterator[tuple[Batch, Tensor]]:
    """The batch for each array of question numbers in `order`, and its targets if there are any."""
    on_gpu = hardware.device.type == "cuda"
    examples.store.verify()
    loader = DataLoader(
        _Batches(examples, targets, order, hardware.dtype),
        batch_size=None,
        num_workers=_workers(default=4 if on_gpu else 0),
        pin_memory=on_gpu,
        generator=torch.Generator(),  # or the loader would draw from dropout's random stream
    )
    for batch, scores in loader:
        yield tree_map(
            lambda tensor: tensor.to(hardware.device, non_blocking=True), (batch, scores)
        )


@dataclass(frozen=True)
class _Batches(Dataset[tuple[Batch, Tensor]]):
    examples: Examples
    targets: Targets | None
    order: Sequence[np.ndarray]
    dtype: torch.dtype

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, index: int) -> tuple[Batch, Tensor]:
        questions = self.order[index]
        scores = self.targets.dense(questions) if self.targets else torch.empty(0)
        return self.examples.batch(questions, self.dtype), scores


def _workers(default: int) -> int:
    setting = os.environ.get("VQA_WORKERS", str(default))
    if not setting.isdecimal():
        raise InputError(f"VQA_WORKERS is {setting!r}, but it must be a whole number")
    return int(setting)
