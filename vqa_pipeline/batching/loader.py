"""From encoded questions and the feature store to packed batches on a device."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from vqa_pipeline.batching.gpu_features import DeviceRegions, has_room_for, stack_regions
from vqa_pipeline.batching.shapes import Shape
from vqa_pipeline.batching.texts import Texts
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.parquet import flatten
from vqa_pipeline.models.nn.packing import Batch, Packing, Text
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.runtime.threads import map_ahead
from vqa_pipeline.text.tokens import PAD, count_words

Asked = np.ndarray | list[np.ndarray]  # padded word ids [B, L], or each question's states


@dataclass(frozen=True)
class Examples:
    """Questions as flat arrays."""

    store: FeatureStore
    pictures: np.ndarray  # [questions] rows of the store
    token_ids: np.ndarray  # [questions, max_tokens]
    texts: Texts | None = None
    resident: DeviceRegions | None = None
    states: Texts | None = None  # of a question encoder, which a model then reads for the ids

    @classmethod
    def of(cls, table: pa.Table, store: FeatureStore, texts: Texts | None = None) -> "Examples":
        token_ids = flatten(table["token_ids"])[0].to_numpy()
        token_ids = token_ids.reshape(len(table), table["token_ids"].type.list_size)
        return cls(store, store.rows_of(table["image_id"].to_pylist()), token_ids, texts)

    def __len__(self) -> int:
        return len(self.pictures)

    def resident_if_possible(self, hardware: Hardware) -> "Examples":
        pictures = np.unique(self.pictures)
        if self.resident or not has_room_for(self.store, pictures, hardware):
            return self
        return replace(self, resident=DeviceRegions.of(self.store, pictures, hardware.device))

    def counts(self, questions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of words and of regions, each in the shape of `questions`."""
        regions = self.store.region_counts[self.pictures[questions]]
        if self.states:
            return self.states.lengths[questions], regions
        return count_words(self.token_ids[questions]), regions

    def by_regions(self, questions: np.ndarray) -> np.ndarray:
        """Sorted along the last axis, so that neighbours need little padding in attention."""
        regions = self.store.region_counts[self.pictures[questions]]
        return np.take_along_axis(questions, regions.argsort(kind="stable"), axis=-1)

    def batch(self, questions: np.ndarray, shape: Shape | None) -> Batch:
        """With resident regions, `features` and `boxes` hold row numbers until `on_device`."""
        asked = self.states.of(questions) if self.states else self.token_ids[questions]
        pictures = self.pictures[questions]
        if self.resident:
            counts = self.store.region_counts[pictures]
            tokens, words, regions = _lay_out(asked, counts, shape)
            rows = self.resident.rows_of(pictures, counts, len(regions.row_is_real))
            batch = Batch(tokens, words, rows, rows, regions)
        else:
            batch = make_batch(asked, [self.store.at(row) for row in pictures], shape)
        if not self.texts:
            return batch
        return with_texts(batch, self.texts.of(questions), self.texts.static_places)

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


def make_batch(asked: Asked, pictures: list[Regions], shape: Shape | None = None) -> Batch:
    counts = np.array([len(picture.boxes) for picture in pictures])
    tokens, words, regions = _lay_out(asked, counts, shape)
    return Batch(tokens, words, *stack_regions(pictures, len(regions.row_is_real)), regions)


def with_texts(batch: Batch, texts: list[np.ndarray], static_places: int | None = None) -> Batch:
    lengths = np.array([len(text) for text in texts])
    count = static_places * len(texts) if static_places else lengths.sum()
    rows = np.zeros((count, *texts[0].shape[1:]), texts[0].dtype)
    np.concatenate(texts, out=rows[: lengths.sum()])
    packing = Packing.of(lengths, count, static_places or lengths.max())
    return batch._replace(text=(Text(torch.from_numpy(rows), packing),))


def _lay_out(
    asked: Asked, counts: np.ndarray, shape: Shape | None
) -> tuple[Tensor, Packing, Packing]:
    lengths = np.array(list(map(len, asked))) if isinstance(asked, list) else count_words(asked)
    shape = shape or Shape.fitting(lengths, counts)
    if isinstance(asked, list):
        tokens = np.zeros((len(asked), shape.word_places, asked[0].shape[1]), np.float16)
        tokens[np.arange(shape.word_places) < lengths[:, None]] = np.concatenate(asked)
    else:
        tokens = np.full((len(asked), shape.word_places), PAD, np.int64)
        tokens[:, : lengths.max()] = asked[:, : lengths.max()]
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
    """The batch for each array of question numbers in `order`, and its targets if there are any.

    Workers are threads. Processes would send batches through /dev/shm, which is 64 MB in Docker.
    """

    def load(index: int) -> tuple[Batch, Tensor]:
        questions = order[index]
        scores = targets.dense(questions) if targets else torch.empty(0)
        loaded = examples.batch(questions, shapes[index] if shapes else None), scores
        if not hardware.on_gpu:
            return loaded
        with torch.cuda.device(hardware.device):  # a new thread would use the first GPU
            return tree_map(Tensor.pin_memory, loaded)

    examples.store.open_shards()
    workers = _workers(
        default=4 if hardware.on_gpu and (examples.states or not examples.resident) else 0
    )
    for batch, scores in map_ahead(load, range(len(order)), workers):
        yield examples.on_device(batch, hardware), scores.to(hardware.device, non_blocking=True)


def _workers(default: int) -> int:
    setting = os.environ.get("VQA_WORKERS", str(default))
    if not setting.isdecimal():
        raise InputError(f"VQA_WORKERS is {setting!r}, but it must be a whole number")
    return int(setting)
