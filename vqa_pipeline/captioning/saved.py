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
from vqa_pipeline.extractors.vgg_stem import VggStem
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.inference.manifest import CAPTIONER_FILE
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import read_versioned_json, write_checksummed
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.paths import TRAINED_ON_FILE
from vqa_pipeline.io.weights import read_weights, write_weights
from vqa_pipeline.runtime.device import choose_hardware

FORMAT, VERSION, VGG_FILE = "captioner folder", 1, "vgg.safetensors"


class CaptionerManifest(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    cbam: bool
    recurrence: str
    layers: dict[str, Any]
    max_words: int
    beam: int = 3
    extractor: ExtractorId
    feature_precision: str | None
    train: dict[str, Any]
    weights_sha256: str = ""
    words: list[str]
    checksum: str = BLANK


@dataclass(frozen=True)
class SavedCaptioner:
    manifest: CaptionerManifest
    network: MultimodalRnn
    stem: VggStem
    trained_on: pa.Table

    @classmethod
    def load(cls, folder: Path, stem: VggStem | None = None) -> Self:
        """In float32, on the stem's device. Two captioners can share one `stem`."""
        manifest = read_versioned_json(folder / CAPTIONER_FILE, CaptionerManifest, FORMAT, VERSION)
        exported = folder / VGG_FILE if (folder / VGG_FILE).exists() else None
        name = manifest.extractor.settings["network"]
        stem = stem or VggStem(
            name, choose_hardware().at_most(manifest.feature_precision), exported
        )
        if stem.identity.unpinned() != manifest.extractor.unpinned():
            raise InputError(f"the {name} here is not the one that {folder} was trained on")
        network = build_captioner(manifest, stem, torch.float32)
        network.load_state_dict(read_weights(folder, manifest.weights_sha256))
        network.to(stem.hardware.device).eval()
        return cls(manifest, network, stem, read_table(folder / TRAINED_ON_FILE))

    def with_beam(self, beam: int) -> Self:
        return replace(self, manifest=msgspec.structs.replace(self.manifest, beam=beam))

    def save(self, folder: Path, with_vgg: bool = False) -> None:
        changes = {"weights_sha256": write_weights(folder, self.network), "checksum": BLANK}
        if with_vgg and self.stem.vgg:
            write_weights(folder, self.stem.vgg, VGG_FILE)
        write_table(folder / TRAINED_ON_FILE, self.trained_on)
        write_checksummed(
            folder / CAPTIONER_FILE, msgspec.structs.replace(self.manifest, **changes)
        )


def load_with_plain() -> tuple[SavedCaptioner, SavedCaptioner]:
    """The workspace's captioner, and the plain M-RNN that it is compared with."""
    model = SavedCaptioner.load(DATA / "model")
    return model, SavedCaptioner.load(DATA / "plain_model", model.stem)


def build_captioner(
    manifest: CaptionerManifest, stem: VggStem, dtype: torch.dtype
) -> MultimodalRnn:
    picture: PictureNetwork = (
        VggTop(stem.vgg, manifest.cbam, dtype) if stem.vgg else ScratchNetwork(manifest.cbam)
    )
    return MultimodalRnn(
        picture, manifest.recurrence, LayerSettings(**manifest.layers), len(manifest.words)
    )
