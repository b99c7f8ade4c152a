"""The model folder: all that is needed to answer from features. See docs/formats.md."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import safetensors.torch
from torch import nn

from vqa_pipeline.console import InputError
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.files import read_versioned_json, replacing_folder, write_json
from vqa_pipeline.hashes import hash_file
from vqa_pipeline.models.cross_memory import CrossMemoryModel, Sizes
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.tables import read_table, write_table

FORMAT, VERSION = "model folder", 1
CARD_FILE, WEIGHTS_FILE, SEEN_FILE = "model.json", "weights.safetensors", "trained_on.parquet"


class Card(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    model: dict[str, Any]
    sizes: Sizes
    max_tokens: int
    extractor: Extractor
    train: dict[str, Any]
    commonest_answer: str
    provenance: dict[str, Any]
    weights_sha256: str = ""
    words: list[str]
    answers: list[str]


@dataclass(frozen=True)
class SavedModel:
    card: Card
    network: nn.Module
    trained_on: pa.Table  # see seen.py

    @classmethod
    def load(cls, folder: Path) -> "SavedModel":
        card = read_versioned_json(folder / CARD_FILE, Card, FORMAT, VERSION)
        if hash_file(folder / WEIGHTS_FILE) != card.weights_sha256:
            raise InputError(
                f"{folder / WEIGHTS_FILE} is damaged; restore it, or run `dvc repro -fs train`"
            )
        network = CrossMemoryModel(ModelSettings(**card.model), card.sizes)
        network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS_FILE))
        return cls(card, network.eval(), read_table(folder / SEEN_FILE))

    def save(self, folder: Path) -> None:
        tensors = {name: tensor.cpu().clone() for name, tensor in self.network.state_dict().items()}
        weights = safetensors.torch.save(tensors)
        card = msgspec.structs.replace(
            self.card, weights_sha256=hashlib.sha256(weights).hexdigest()
        )
        with replacing_folder(folder) as partial:
            (partial / WEIGHTS_FILE).write_bytes(weights)
            write_table(partial / SEEN_FILE, self.trained_on)
            write_json(partial / CARD_FILE, card)

    def require_extractor_of(self, store: FeatureStore) -> None:
        ours, theirs = self.card.extractor, store.manifest.extractor
        differing = [
            name for name in ours.__struct_fields__ if getattr(ours, name) != getattr(theirs, name)
        ]
        if differing:
            raise InputError(
                f"the features in {store.folder} come from another extractor than the model was "
                f"trained with; they differ in {', '.join(differing)}"
            )
