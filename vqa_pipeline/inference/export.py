"""A saved model with its extractor, which together answer about new pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from PIL import Image

from vqa_pipeline.batching.descriptions import describe_labels
from vqa_pipeline.batching.question_encoder import ImageTokens
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.answerer import Prediction
from vqa_pipeline.extractors.base import Extractor, load_saved_extractor
from vqa_pipeline.extractors.encoder import TokenExtractor
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import SOURCES, FeatureSettings
from vqa_pipeline.features.record import Regions, as_stored
from vqa_pipeline.inference.classifier import Classifier
from vqa_pipeline.inference.manifest import DETECTOR_FOLDER, ModelManifest, read_manifest
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.text.tokens import tokenise

# The fewest and most regions of the two settings in which bottom-up features were published.
PUBLISHED = {"visual_genome": (10, 100), "visual_genome_36": (36, 36)}


@dataclass(frozen=True)
class Described(Regions):
    description: str = ""
    tokens: np.ndarray | None = None  # for a question encoder that attends to the picture


class ExtractingClassifier(Classifier):
    def __init__(
        self, model: SavedModel, extractor: Extractor, caption: Callable[[Image.Image], str] | None
    ) -> None:
        super().__init__(model, choose_hardware("float32"))
        self.extractor, self.caption = extractor, caption
        self.description_source = model.network.settings.description_source
        self.needs_description = self.description_source == "file"
        if tower := token_extractor(model, "auto"):
            tower.hardware = tower.hardware.at_most(model.manifest.token_precision)
        self.tower = tower

    def see(self, picture: Image.Image) -> Described:
        regions, extractor = as_stored(self.extractor(picture)), self.extractor
        width, expected = regions.features.shape[1], self.manifest.sizes.feature_width
        if width != expected:
            raise InputError(
                f"the extractor gives {width} features, and the model takes {expected}"
            )
        text = self.caption(picture) if self.caption else ""
        if self.description_source == "labels":
            text = describe_labels(regions, extractor.object_names, extractor.attribute_names)
        tokens = as_stored(self.tower(picture)).features if self.tower else None
        return Described(**vars(regions), description=text, tokens=tokens)

    def answer(self, questions: pa.Table, seen: Any, top: int = 1) -> Any:
        return [prediction.answers for prediction in self.explain(questions, seen, top)]

    def explain(self, questions: pa.Table, seen: Any, top: int) -> list[Prediction]:
        """In order of their numbers of regions, neighbours need little padding."""
        order = np.argsort([len(seen[one].boxes) for one in questions["image_id"].to_pylist()])
        predictions = super().explain(questions.take(order), seen, top)
        return [predictions[place] for place in order.argsort()]

    def check(self, question: str, description: str) -> None:
        if not tokenise(question, self.manifest.tokeniser):
            raise InputError("the question has no words")
        if self.needs_description and not description.strip():
            raise InputError("this model was trained on given descriptions, so it needs one")
        if not self.description_source:
            super().check(question, description)

    def _context(self, questions: pa.Table, seen: Any) -> tuple[Sequence[str], list[str]]:
        rows = [(row.get("description", ""), row["image_id"]) for row in questions.to_pylist()]
        texts = [given if given.strip() else seen[image_id].description for given, image_id in rows]
        return self.extractor.object_names, texts

    def _tokens(self, questions: pa.Table, seen: Any) -> ImageTokens | None:
        """By identity, since the questions about one picture bring the same object."""
        tokens = [seen[image_id].tokens for image_id in questions["image_id"].to_pylist()]
        numbers = {key: str(n) for n, key in enumerate(dict.fromkeys(map(id, tokens)))}
        keys = [numbers[id(one)] for one in tokens]
        by_key = dict(zip(keys, tokens, strict=True))
        return ImageTokens(keys, by_key.__getitem__) if self.tower else None

    def export(self, folder: Path) -> None:
        """Copies, not links: what is done to the export must not reach DVC's cache."""
        model, extractor = self.model, self.extractor
        if model.manifest.extractor.is_imported:
            self.see(Image.new("RGB", (64, 64)))
            named = {
                "stand_in": extractor.identity,
                "feature_precision": extractor.hardware.precision,
            }
            model = replace(model, manifest=msgspec.structs.replace(model.manifest, **named))
        model.save(folder, with_encoder=True)
        extractor.save(folder / DETECTOR_FOLDER)


def token_extractor(model: SavedModel, precision: str) -> Extractor | None:
    if not (model.question_encoder and (own := model.manifest.image_tokens)):
        return None
    tower, size = model.question_encoder.model, own.settings["size"]
    return TokenExtractor(tower, size, choose_hardware(precision))


def extractor_for(folder: Path, manifest: ModelManifest, name: str | None = None) -> Extractor:
    """The model's own extractor, or the one that the user names for a model that has none."""
    own = manifest.stand_in or manifest.extractor
    if name and not manifest.extractor.is_imported:
        raise InputError(f"{folder} has an extractor of its own, so no other can be named")
    if name in PUBLISHED:
        return _published(*PUBLISHED[name])
    if name:
        if not Path(name).is_dir():
            raise InputError(f"the extractor {name} is not {', '.join(PUBLISHED)} or a folder")
        return extractor_for(Path(name), read_manifest(Path(name)))
    if own.is_imported:
        raise InputError(
            f"{folder} was trained on imported features, so what made them is not known. Name it "
            f"with --extractor: {', '.join(PUBLISHED)}, or the folder of a model that has it"
        )
    extractor = load_saved_extractor(own, folder / DETECTOR_FOLDER, "auto")
    extractor.hardware = extractor.hardware.at_most(manifest.feature_precision)
    return extractor


def _published(least: int, most: int) -> Extractor:
    """In float32, since no first pictures have been checked. A workspace may say where it lies."""
    SOURCES["regions"].require_libraries()
    from vqa_pipeline.extractors.faster_rcnn.published import published_extractor

    base = read_yaml(PROJECT / "presets" / "base.yaml")
    if PARAMS.exists() and "detector" in read_yaml(PARAMS):
        base["detector"]["visual_genome"] = DetectorSettings.read().visual_genome.model_dump()
    base["features"] |= {"min_regions": least, "max_regions": most, "precision": "float32"}
    return published_extractor(DetectorSettings.read(base), FeatureSettings.read(base))
