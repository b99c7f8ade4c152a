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
from vqa_pipeline.training.resident import ResidentRegions, has_room_for, stack_regions
from vqa_pipeline.training.shapes import Shape


@dataclass(frozen=True)
class Examples:
    """Questions as flat arrays, which loader workers share without copying."""

    store: FeatureStore
    pictures: np.ndarray  # [questions] rows of the store
    token_ids: np.ndarray  # [questions, max_tokens]
    resident: ResidentRegions | None = None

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

    def resident_if_possible(self, hardware: Hardware) -> "Examples":
        pictures = np.unique(self.pictures)
        if self.resident or not has_room_for(self.store, pictures, hardware):
            return self
        return replace(self, resident=ResidentRegions.of(self.store, pictures, hardware.device))

    def counts(self, questions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of words and of regions, each in the shape of `questions`."""
        regions = self.store.region_counts[self.pictures[questions]]
        return count_words(self.token_ids[questions]), regions

    def by_regions(self, questions: np.ndarray) -> np.ndarray:
        """Sorted along the last axis, so that neighbours need little padding in attention."""
        regions = self.store.region_counts[self.pictures[questions]]
        return np.take_along_axis(questions, regions.argsort(kind="stable"), axis=-1)

    def batch(self, questions: np.ndarray, shape: Shape | None) -> Batch:
        """With resident regions, `features` and `boxes` hold row numbers until `on_device`."""
        token_ids, pictures = self.token_ids[questions], self.pictures[questions]
        if not self.resident:
            return make_batch(token_ids, [self.store.at(row) for row in pictures], shape)
        counts = self.store.region_counts[pictures]
        tokens, words, regions = _lay_out(token_ids, counts, shape)
        rows = self.resident.rows_of(pictures, counts, len(regions.row_is_real))
        return Batch(tokens, words, rows, rows, regions)

    def on_device(self, batch: Batch, hardware: Hardware) -> Batch:
        batch = tree_map(lambda tensor: tensor.to(hardware.device, non_blocking=True), batch)
        if not self.resident:
            return batch
        features, boxes, rows = self.resident.features, self.resident.boxes, batch.features
        return batch._replace(features=features.index_select(0, rows), boxes=boxes[rows])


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


def count_words(token_ids: np.ndarray) -> np.ndarray:
    # A question with no words is read as one padding word, so attention has something to weigh.
    return np.maximum((token_ids != PAD).sum(-1), 1)


def make_batch(token_ids: np.ndarray, pictures: list[Regions], shape: Shape | None = None) -> Batch:
    counts = np.array([len(picture.boxes) for picture in pictures])
    tokens, words, regions = _lay_out(token_ids, counts, shape)
    return Batch(tokens, words, *stack_regions(pictures, len(regions.row_is_real)), regions)


def _lay_out(
    token_ids: np.ndarray, counts: np.ndarray, shape: Shape | None
) -> tuple[Tensor, Packing, Packing]:
    lengths = count_words(token_ids)
    shape = shape or Shape.fitting(lengths, counts)
    tokens = np.full((len(token_ids), shape.word_places), PAD, np.int64)
    tokens[:, : lengths.max()] = token_ids[:, : lengths.max()]
    return (
        torch.from_numpy(tokens),
        Packing.of(lengths, shape.word_rows, shape.word_places),
        Packing.of(counts, shape.region_rows, shape.region_places),
    )


def load_batches(
    examples: Examples,
    order: Sequence[np.ndarray],
    hardware: Hardware,
    targets: Targets | None = None,
    shapes: Sequence[Shape] = (),
) -> Iterator[tuple[Batch, Tensor]]:
    """The batch for each array of question numbers in `order`, and its targets if there are any."""
    examples.store.verify()
    loader = DataLoader(
        _Batches(examples, targets, order, shapes),
        batch_size=None,
        num_workers=_workers(default=4 if hardware.on_gpu and not examples.resident else 0),
        pin_memory=hardware.on_gpu,
        generator=torch.Generator(),  # or the loader would draw from dropout's random stream
    )
    for batch, scores in loader:
        yield examples.on_device(batch, hardware), scores.to(hardware.device, non_blocking=True)


@dataclass(frozen=True)
class _Batches(Dataset[tuple[Batch, Tensor]]):
    examples: Examples
    targets: Targets | None
    order: Sequence[np.ndarray]
    shapes: Sequence[Shape]

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, index: int) -> tuple[Batch, Tensor]:
        questions = self.order[index]
        scores = self.targets.dense(questions) if self.targets else torch.empty(0)
        return self.examples.batch(questions, self.shapes[index] if self.shapes else None), scores


def _workers(default: int) -> int:
    setting = os.environ.get("VQA_WORKERS", str(default))
    if not setting.isdecimal():
        raise InputError(f"VQA_WORKERS is {setting!r}, but it must be a whole number")
    return int(setting)
