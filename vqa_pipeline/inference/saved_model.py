"""The model folder: the network, its vocabularies, and its extractor. See docs/formats.md."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import pyarrow as pa

from vqa_pipeline.batching.descriptions import describe_pictures
from vqa_pipeline.batching.text_encoder import TextEncoder
from vqa_pipeline.batching.texts import TextReader, Texts
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.manifest import (
    MANIFEST_FILE,
    TRAINED_ON_FILE,
    VERSION,
    ModelManifest,
    read_manifest,
)
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import link, replacing_folder, write_checksummed
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.weights import read_weights, write_weights
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.settings import NAMES, ModelSettings

CODE_FOLDER, ENCODER_FOLDER = "code", "text_encoder"


@dataclass(frozen=True)
class SavedModel:
    manifest: ModelManifest
    network: Network
    trained_on: pa.Table  # see seen.py
    encoder: TextEncoder | None = None
    sources: Mapping[str, bytes] = field(default_factory=dict)  # of a user's own model, by name

    @classmethod
    def load(cls, folder: Path, code: str | None = None) -> "SavedModel":
        """A user's own model needs its `code` named, as FILE:CLASS."""
        manifest = read_manifest(folder)
        settings, weights = manifest.settings, read_weights(folder, manifest.weights_sha256)
        files = sorted((folder / CODE_FOLDER).rglob("*.py"))
        sources = {str(file.relative_to(folder / CODE_FOLDER)): file.read_bytes() for file in files}
        if code not in (None, *NAMES) and not settings.is_custom:
            raise InputError(f"{folder} holds a {settings.name}, and not your own model {code}")
        own = _own_class(folder, settings, code, sources) if settings.is_custom else None
        network = build_network(settings, manifest.sizes, weights.get("vectors"), own)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"the weights in {folder} do not fit the model: {error}") from None
        encoder = _encoder(folder, settings, manifest)
        return cls(manifest, network.eval(), read_table(folder / TRAINED_ON_FILE), encoder, sources)

    def save(
        self, folder: Path, beside: Mapping[str, Path] | None = None, with_encoder: bool = False
    ) -> None:
        """`beside` names folders to link in: with its detector, a model makes its own features."""
        with replacing_folder(folder) as partial:
            weights = write_weights(partial, self.network)
            manifest = msgspec.structs.replace(
                self.manifest, version=VERSION, weights_sha256=weights, checksum=BLANK
            )
            for name, other in (beside or {}).items():
                for file in other.iterdir():
                    link(file, partial / name / file.name)
            # One that came in a model folder has a name that may mean nothing here.
            if self.encoder and (with_encoder or self.encoder.folder.name == ENCODER_FOLDER):
                (partial / ENCODER_FOLDER).mkdir()
                for file in self.encoder.files:
                    shutil.copyfile(file, partial / ENCODER_FOLDER / file.name)
            for name, source in self.sources.items():
                (partial / CODE_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
                (partial / CODE_FOLDER / name).write_bytes(source)
            write_table(partial / TRAINED_ON_FILE, self.trained_on)
            write_checksummed(partial / MANIFEST_FILE, manifest)

    @property
    def reader(self) -> TextReader:
        manifest = self.manifest
        return TextReader(
            self.network.settings, manifest.max_tokens, self.encoder, manifest.description_words
        )

    def texts_of(
        self, table: pa.Table, store: FeatureStore, descriptions: Mapping[str, str]
    ) -> Texts | None:
        """What the network reads for each of a table's questions, besides its word ids."""
        texts = raw_texts(self.network.settings, table, store, descriptions)
        return self.reader.read(texts, keep=True) if texts else None

    def require_extractor_of(self, store: FeatureStore) -> None:
        ours, theirs = self.manifest.extractor.unpinned(), store.manifest.extractor.unpinned()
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


def raw_texts(
    settings: ModelSettings, table: pa.Table, store: FeatureStore, descriptions: Mapping[str, str]
) -> list[str]:
    if settings.text == "description" and len(table):
        image_ids = table["image_id"].to_pylist()
        return describe_pictures(image_ids, settings.descriptions, store, descriptions)
    return table["question"].to_pylist() if settings.text else []


def _own_class(
    folder: Path, settings: ModelSettings, name: str | None, sources: Mapping[str, bytes]
) -> type:
    if name in (None, *NAMES):
        raise InputError(
            f"{folder} holds the model {settings.name}, whose code is run only if you name it, "
            f"as in --code FILE:CLASS. A copy to read is in {folder / CODE_FOLDER}"
        )
    code = CustomCode.named(str(name))
    if {path.read_bytes() for path in code.files().values()} != set(sources.values()):
        print(f"warning: {name} is not the code that {folder} was trained with", file=sys.stderr)
    return code.load()


def _encoder(folder: Path, settings: ModelSettings, manifest: ModelManifest) -> TextEncoder | None:
    if not (name := settings.pretrained_encoder) or not manifest.text_encoder:
        return None
    if (folder / ENCODER_FOLDER).exists():
        encoder = TextEncoder(name, folder / ENCODER_FOLDER, manifest.text_encoder.revision)
    else:
        encoder = TextEncoder.named(name, manifest.text_encoder.revision)
    if encoder.identity.sha256 != manifest.text_encoder.sha256:
        raise InputError(f"{encoder.folder} is not the text encoder that {folder} was trained with")
    return encoder
