"""The captioner's folder. See docs/formats.md."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import pyarrow as pa
import torch

from vqa_pipeline.captioning.mrnn import MultimodalRnn
from vqa_pipeline.captioning.picture_network import PictureNetwork, ScratchNetwork, VggTop
from vqa_pipeline.captioning.settings import DATA, LayerSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.vgg_stem import Trunk
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.inference.manifest import CAPTIONER_FILE, SEEN_FILE
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import read_versioned_json, replacing_folder, write_described
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.weights import read_weights, write_weights

FORMAT, VERSION, VGG_FILE = "captioner folder", 1, "vgg.safetensors"


class CaptionerCard(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    cbam: bool
    recurrence: str
    layers: dict[str, Any]
    max_words: int
    beam: int = 3
    extractor: Extractor
    feature_precision: str | None
    train: dict[str, Any]
    weights_sha256: str = ""
    words: list[str]
    checksum: str = BLANK


@dataclass(frozen=True)
class SavedCaptioner:
    card: CaptionerCard
    network: MultimodalRnn
    trunk: Trunk
    trained_on: pa.Table

    @classmethod
    def load(cls, folder: Path, trunk: Trunk | None = None) -> Self:
        """In float32, on the trunk's device. Two captioners can share one `trunk`."""
        card = read_versioned_json(folder / CAPTIONER_FILE, CaptionerCard, FORMAT, VERSION)
        exported = folder / VGG_FILE if (folder / VGG_FILE).exists() else None
        name, precision = card.extractor.settings["network"], card.feature_precision or "float32"
        trunk = trunk or Trunk.as_before(name, precision, exported)
        if trunk.identity.unpinned() != card.extractor.unpinned():
            raise InputError(f"the {name} here is not the one that {folder} was trained on")
        network = build_captioner(card, trunk, torch.float32)
        network.load_state_dict(read_weights(folder, card.weights_sha256))
        network.to(trunk.hardware.device).eval()
        return cls(card, network, trunk, read_table(folder / SEEN_FILE))

    def with_beam(self, beam: int) -> Self:
        return replace(self, card=msgspec.structs.replace(self.card, beam=beam))

    def save(self, folder: Path, with_vgg: bool = False) -> None:
        with replacing_folder(folder) as partial:
            weights = write_weights(partial, self.network)
            if with_vgg and self.trunk.vgg:
                write_weights(partial, self.trunk.vgg, VGG_FILE)
            write_table(partial / SEEN_FILE, self.trained_on)
            card = msgspec.structs.replace(self.card, weights_sha256=weights, checksum=BLANK)
            write_described(partial / CAPTIONER_FILE, card)


def load_with_plain() -> tuple[SavedCaptioner, SavedCaptioner]:
    """The workspace's captioner, and the plain M-RNN that it is compared with."""
    model = SavedCaptioner.load(DATA / "model")
    return model, SavedCaptioner.load(DATA / "plain_model", model.trunk)


def build_captioner(card: CaptionerCard, trunk: Trunk, dtype: torch.dtype) -> MultimodalRnn:
    picture: PictureNetwork = (
        VggTop(trunk.vgg, card.cbam, dtype) if trunk.vgg else ScratchNetwork(card.cbam)
    )
    return MultimodalRnn(picture, card.recurrence, LayerSettings(**card.layers), len(card.words))
