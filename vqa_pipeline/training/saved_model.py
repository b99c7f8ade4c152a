"""The model folder: the network, its vocabularies, and its extractor. See docs/formats.md."""

import os
import re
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
        with replacing_folder(folder) as partial:
            _write_weights(partial / WEIGHTS_FILE, self.network)
            card = msgspec.structs.replace(
                self.card, weights_sha256=hash_file(partial / WEIGHTS_FILE), checksum=BLANK
            )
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


def _write_weights(path: Path, network: CrossMemoryModel) -> None:
    """Straight to the file: in memory, the bytes would take twice the weights' room again."""
    tensors = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    try:
        safetensors.torch.save_file(tensors, path)
    except safetensors.SafetensorError as error:
        if not (code := re.search(r"os error (\d+)", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors lets only the owner read it
