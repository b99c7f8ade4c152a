"""The description in a model folder. See docs/formats.md."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from vqa_pipeline.errors import InputError
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import read_versioned_json
from vqa_pipeline.io.hub import EncoderId, Pretrained
from vqa_pipeline.io.paths import CAPTIONER_FILES
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.settings import QUESTION_ENCODER, ModelSettings, Sizes

if TYPE_CHECKING:
    from torch import Tensor

FORMAT, VERSION = "model folder", 4
MANIFEST_FILE, DETECTOR_FOLDER = "model.json", "detector"
TEXT_ENCODER_FOLDER, QUESTION_ENCODER_FOLDER = "text_encoder", "question_encoder"
CAPTIONER_FOLDER, CAPTIONER_FILE = "captioner", CAPTIONER_FILES[0]


class ModelManifest(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    model: dict[str, Any]
    sizes: Sizes
    tokeniser: str
    max_tokens: int
    extractor: ExtractorId
    feature_precision: str | None = None
    stand_in: ExtractorId | None = None  # what the user named for imported features, on export
    text_encoder: EncoderId | None = None
    question_encoder: EncoderId | None = None
    image_tokens: ExtractorId | None = None  # that it attends to, if it sees the picture
    token_precision: str | None = None
    train: dict[str, Any]
    knows_its_training: bool = True  # false if its weights came from another project
    skipped_questions: int = 0
    best_epoch: int | None = None  # if these are its weights, and so were chosen on val
    commonest_answer: str
    provenance: dict[str, Any]
    weights_sha256: str = ""
    words: list[str]
    answers: list[str]
    description_words: list[str] = []
    code: dict[str, str] = {}  # the source of a user's own model, by file name
    checksum: str = BLANK

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings.from_read(self.model)

    def question_model(self, folder: Path) -> Pretrained | None:
        """The question encoder of the model in `folder`."""
        if not self.question_encoder:
            return None
        name, copy = self.model["question_encoder"], folder / QUESTION_ENCODER_FOLDER
        return Pretrained.restored(QUESTION_ENCODER, name, self.question_encoder, copy)

    def pretrained_parts(self) -> dict[str, str | None]:
        """The name and the hash of the vision encoder and of the question encoder."""
        maker, parts = (self.stand_in or self.extractor).unpinned(), {}
        if "network" in maker.settings:
            parts[maker.settings["network"]] = maker.weights_sha256
        if self.question_encoder:
            parts[self.model["question_encoder"]] = self.question_encoder.sha256
        return parts

    def scores_of(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(1) if self.train.get("loss") == "softmax" else logits.sigmoid()

    def require_word_width(self, width: int) -> None:
        if width != self.sizes.word_width and not self.question_encoder:
            raise InputError(
                f"vocab.width is {width}, but the word vectors of train.init_from are "
                f"{self.sizes.word_width} wide"
            )


def read_manifest(folder: Path) -> ModelManifest:
    if (folder / CAPTIONER_FILE).exists():
        raise InputError(f"{folder} holds a captioner, which answers nothing; try `vqa caption`")
    return read_versioned_json(folder / MANIFEST_FILE, ModelManifest, FORMAT, VERSION)


def manifest_of(model: Input) -> Input:
    """The file that stands for a whole model folder, since it holds the other files' hashes."""
    return Input(model.parameter, MANIFEST_FILE, str(model.path()))
