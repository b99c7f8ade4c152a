"""The model folder: the network, its vocabularies, and its extractor. See docs/formats.md."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa
import safetensors.torch

from vqa_pipeline.checksums import BLANK, damaged
from vqa_pipeline.console import InputError
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.files import link, replacing_folder, write_described
from vqa_pipeline.hashes import hash_file
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.tables import read_table, write_table
from vqa_pipeline.training.card import CARD_FILE, DETECTOR_FOLDER, Card, read_card

WEIGHTS_FILE, SEEN_FILE = "weights.safetensors", "trained_on.parquet"


@dataclass(frozen=True)
class SavedModel:
    card: Card
    network: CrossMemoryModel
    trained_on: pa.Table  # see seen.py

    @classmethod
    def load(cls, folder: Path) -> "SavedModel":
        card = read_card(folder)
        weights = folder / WEIGHTS_FILE
        if not weights.is_file() or hash_file(weights) != card.weights_sha256:
            raise damaged(weights)
        network = CrossMemoryModel(ModelSettings(**card.model), card.sizes)
        network.load_state_dict(safetensors.torch.load_file(weights))
        return cls(card, network.eval(), read_table(folder / SEEN_FILE))

    def save(self, folder: Path, detector: Path | None = None) -> None:
        """With the detector beside it, the folder can make its own features anywhere."""
        tensors = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        weights = safetensors.torch.save(tensors)
        card = msgspec.structs.replace(
            self.card, weights_sha256=hashlib.sha256(weights).hexdigest(), checksum=BLANK
        )
        with replacing_folder(folder) as partial:
            (partial / WEIGHTS_FILE).write_bytes(weights)
            for file in detector.iterdir() if detector else ():
                link(file, partial / DETECTOR_FOLDER / file.name)
            write_table(partial / SEEN_FILE, self.trained_on)
            write_described(partial / CARD_FILE, card)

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
