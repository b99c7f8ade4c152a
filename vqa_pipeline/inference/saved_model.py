"""The model folder: the network, its vocabularies, and its extractor. See docs/formats.md."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

import msgspec
import pyarrow as pa

from vqa_pipeline.batching.question_encoder import ImageTokens, QuestionEncoder, question_encoder
from vqa_pipeline.batching.text_encoder import TextEncoder
from vqa_pipeline.batching.texts import TextReader, Texts
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.manifest import (
    MANIFEST_FILE,
    QUESTION_ENCODER_FOLDER,
    TEXT_ENCODER_FOLDER,
    VERSION,
    ModelManifest,
    read_manifest,
)
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import fill_folder, write_checksummed
from vqa_pipeline.io.hub import Pretrained, copy_model
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.paths import TRAINED_ON_FILE
from vqa_pipeline.io.weights import read_weights, write_weights
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.settings import NAMES, TEXT_ENCODER, ModelSettings

CODE_FOLDER = "code"


@dataclass(frozen=True)
class SavedModel:
    manifest: ModelManifest
    network: Network
    trained_on: pa.Table  # see evaluation/controls.py
    encoder: TextEncoder | None = None
    question_encoder: QuestionEncoder | None = None

    @classmethod
    def load(cls, folder: Path, code: str | None = None) -> "SavedModel":
        """A user's own model needs its `code` named, as FILE:CLASS."""
        manifest = read_manifest(folder)
        settings, weights = manifest.settings, read_weights(folder, manifest.weights_sha256)
        if settings.is_custom and not manifest.code:  # version 2 has it only as files
            files = sorted((home := folder / CODE_FOLDER).rglob("*.py"))
            manifest.code = {str(f.relative_to(home)): decode_source(f.read_bytes()) for f in files}
        if code not in (None, *NAMES) and not settings.is_custom:
            raise InputError(f"{folder} holds a {settings.name}, and not your own model {code}")
        own = _own_class(folder, settings, code, manifest.code) if settings.is_custom else None
        network = build_network(settings, manifest.sizes, weights.get("vectors"), own)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"the weights in {folder} do not fit the model: {error}") from None
        encoder, asking = _encoder(folder, settings, manifest), manifest.question_model(folder)
        trained_on = read_table(folder / TRAINED_ON_FILE)
        return cls(
            manifest,
            network.eval(),
            trained_on,
            encoder,
            question_encoder(asking) if asking else None,
        )

    def save(self, folder: Path, with_encoder: bool = False) -> None:
        """File by file, so that whatever else is in the folder stays."""
        weights = write_weights(folder, self.network)
        encoders = {
            TEXT_ENCODER_FOLDER: self.encoder,
            QUESTION_ENCODER_FOLDER: self.question_encoder,
        }
        for name, encoder in encoders.items():
            is_copied = encoder and (with_encoder or encoder.model.is_carried)
            copy_model(encoder.model if encoder and is_copied else None, folder / name)
        fill_folder(folder / CODE_FOLDER, {n: s.encode() for n, s in self.manifest.code.items()})
        write_table(folder / TRAINED_ON_FILE, self.trained_on)
        changes = {"version": VERSION, "weights_sha256": weights, "checksum": BLANK}
        write_checksummed(folder / MANIFEST_FILE, msgspec.structs.replace(self.manifest, **changes))

    @property
    def reader(self) -> TextReader:
        manifest = self.manifest
        return TextReader(
            self.network.settings, manifest.max_tokens, self.encoder, manifest.description_words
        )

    def states(self, table: pa.Table, pictures: ImageTokens | None, keep: bool) -> Texts | None:
        """What its question encoder, if it has one, makes of the table's questions."""
        if not (self.question_encoder and len(table)):
            return None
        questions = table["question"].to_pylist()
        return self.question_encoder.states(questions, self.manifest.max_tokens, pictures, keep)

    def tokens_for(self, table: pa.Table, store: FeatureStore | None) -> ImageTokens | None:
        """Its pictures' tokens, if the question encoder attends to them."""
        if not self.manifest.image_tokens:
            return None
        if store is None:
            raise InputError("the model's question encoder needs the pictures' tokens")
        self.require_extractor_of(store, self.manifest.image_tokens)
        own = self.manifest.question_encoder
        if own and own.sha256 != store.manifest.extractor.weights_sha256:
            raise InputError(
                f"{store.folder} was made by another question encoder; run `dvc repro`"
            )
        return ImageTokens.in_store(store, table["image_id"].to_pylist())

    def require_extractor_of(self, store: FeatureStore, own: ExtractorId | None = None) -> None:
        ours, theirs = (
            (own or self.manifest.extractor).unpinned(),
            store.manifest.extractor.unpinned(),
        )
        differing = [
            name for name in ours.__struct_fields__ if getattr(ours, name) != getattr(theirs, name)
        ]
        if differing:
            named = ours.settings.get("extractor")
            raise InputError(
                f"the features in {store.folder} come from another extractor than the model was "
                f"trained with; they differ in {', '.join(differing)}"
                + (f". The model's features.files.extractor is {named}" if named else "")
            )


def _own_class(
    folder: Path, settings: ModelSettings, name: str | None, sources: Mapping[str, str]
) -> type:
    if name in (None, *NAMES):
        raise InputError(
            f"{folder} holds the model {settings.name}, whose code is run only if you name it, "
            f"as in --code FILE:CLASS. A copy to read is in {folder / CODE_FOLDER}"
        )
    code = CustomCode.named(str(name))
    if set(code.sources().values()) != set(sources.values()):
        print(f"warning: {name} is not the code that {folder} was trained with", file=sys.stderr)
    return code.load()


def _encoder(folder: Path, settings: ModelSettings, manifest: ModelManifest) -> TextEncoder | None:
    if not (name := settings.pretrained_encoder) or not manifest.text_encoder:
        return None
    copy = folder / TEXT_ENCODER_FOLDER
    return TextEncoder(Pretrained.restored(TEXT_ENCODER, name, manifest.text_encoder, copy))
