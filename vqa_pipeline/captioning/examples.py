"""Captions as word ids, and their batches. A batch is some pictures with all their captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from vqa_pipeline.captioning.mrnn import BOUNDARY, CaptionBatch
from vqa_pipeline.captioning.picture_network import PictureNetwork
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.progress import progress
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.text.tokens import count_words, encode_words
from vqa_pipeline.text.treebank import BRACKETS, treebank_words

PICTURES_AT_ONCE = 64


def short_captions(table: pa.Table, max_words: int) -> tuple[list[str], list[list[str]]]:
    """The picture and the words of each caption that has 1 to `max_words`."""
    texts = progress(table["caption"].to_pylist(), "Tokenising", "captions")
    sentences = ([w for w in treebank_words(text) if w not in BRACKETS] for text in texts)
    pairs = zip(table["image_id"].to_pylist(), sentences, strict=True)
    kept = [(image_id, words) for image_id, words in pairs if 0 < len(words) <= max_words]
    return [image_id for image_id, _ in kept], [words for _, words in kept]


@dataclass(frozen=True)
class CaptionExamples:
    store: FeatureStore
    pictures: np.ndarray  # rows of the store
    captions: list[np.ndarray]  # for each picture, [its captions, words + 1], ending in BOUNDARY
    vectors: Tensor | None = None  # for each picture, if the picture network learns nothing

    @classmethod
    def of(
        cls, store: FeatureStore, image_ids: list[str], sentences: list[list[str]], words: list[str]
    ) -> Self:
        ids = encode_words(sentences, words, 1 + max(map(len, sentences)))
        rows = store.rows_of(image_ids)
        pictures, counts = np.unique(rows, return_counts=True)
        return cls(
            store, pictures, np.split(ids[rows.argsort(kind="stable")], counts.cumsum()[:-1])
        )

    @torch.no_grad()
    def with_vectors_if_fixed(self, network: PictureNetwork, hardware: Hardware) -> Self:
        if list(network.parameters()):
            return self
        blocks = progress(list(self.in_order()), "Computing picture vectors", "blocks")
        vectors = [network(self._maps(some).to(hardware.device)).cpu() for some in blocks]
        return replace(self, vectors=torch.cat(vectors))

    def in_order(self) -> Iterator[np.ndarray]:
        numbers = np.arange(len(self.pictures))
        return (numbers[n : n + PICTURES_AT_ONCE] for n in numbers[::PICTURES_AT_ONCE])

    def batch(self, numbers: np.ndarray, device: torch.device) -> tuple[CaptionBatch, Tensor]:
        """With the id of each real word's successor."""
        captions = [self.captions[number] for number in numbers]
        successors = np.concatenate(captions).astype(np.int64)
        lengths = count_words(successors) + 1
        successors = successors[:, : lengths.max()]
        words = np.pad(successors[:, :-1], ((0, 0), (1, 0)), constant_values=BOUNDARY)
        places = np.flatnonzero(np.arange(lengths.max()) < lengths[:, None])
        owners = np.arange(len(numbers)).repeat([len(own) for own in captions]).repeat(lengths)
        pictures = self._maps(numbers) if self.vectors is None else self.vectors[numbers]
        batch = CaptionBatch(pictures, *map(torch.from_numpy, (words, places, owners)))
        return tree_map(
            lambda t: t.to(device), (batch, torch.from_numpy(successors.ravel()[places]))
        )

    def _maps(self, numbers: np.ndarray) -> Tensor:
        return as_maps([self.store.at(row) for row in self.pictures[numbers]])


def as_maps(pictures: Sequence[Regions]) -> Tensor:
    """Cells in rows [H W, C] -> [P, C, H, W], with the channels still last in memory."""
    cells = torch.from_numpy(np.stack([picture.features for picture in pictures]))
    return cells.unflatten(1, (isqrt(cells.shape[1]), -1)).permute(0, 3, 1, 2)
