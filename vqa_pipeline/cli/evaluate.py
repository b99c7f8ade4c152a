"""vqa evaluate"""

import tempfile
from collections import UserDict
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.batching.descriptions import given_descriptions
from vqa_pipeline.captioning.captioner import Captioner
from vqa_pipeline.datasets.image_index import (
    TABLES,
    Picture,
    listed_pictures,
    questions_about,
    with_keys,
)
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.answerer import Answerer, Seen
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.extractors.base import Extractor, load_saved_extractor
from vqa_pipeline.extractors.extract import extract_store
from vqa_pipeline.extractors.settings import SOURCES, FeatureSettings
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.catalogue import named_answerer
from vqa_pipeline.inference.classifier import Classifier
from vqa_pipeline.inference.export import token_extractor
from vqa_pipeline.inference.manifest import CAPTIONER_FOLDER, DETECTOR_FOLDER
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.images import open_picture
from vqa_pipeline.io.near_copies import workspace_appearances
from vqa_pipeline.io.parquet import answered, read_side_by_side, read_table
from vqa_pipeline.io.paths import kept_work
from vqa_pipeline.io.progress import progress
from vqa_pipeline.pipeline.dvc_api import run_dvc
from vqa_pipeline.runtime.device import choose_hardware


def score_saved_model(folder: Path, split: str | None, code: str | None) -> dict[str, Any]:
    """The model's own extractor makes its features, whichever one the workspace uses."""
    model = named_answerer(folder) or SavedModel.load(folder, code)
    settings = EvaluateSettings.read()
    settings = settings.model_copy(update={"split": split or settings.split})
    if settings.split is None:
        raise InputError("evaluate.split is null; choose a split with --split")
    is_imported = isinstance(model, SavedModel) and model.manifest.extractor.is_imported
    run_dvc("repro", "extract_features" if is_imported else "images")
    table = read_side_by_side(TABLES / "questions.parquet", TABLES / "answers.parquet")
    if split == "all":
        table = table.filter(pc.field("main_answer").is_valid())
        table = table.set_column(0, "split", pa.repeat("all", len(table)))
    asked = answered(table, [settings.split], "the split to score")["image_id"]

    kept_work().mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept_work()) as scratch:
        if isinstance(model, Answerer):
            answerer, seen = model, _seen_on_demand(model, _pictures(asked))
        else:
            seen, tokens = (
                (FeatureStore("data/features"), None)
                if is_imported
                else _extract(folder, model, asked, Path(scratch))
            )
            described = _descriptions(folder, model, asked, seen)
            hardware = choose_hardware(settings.precision)
            answerer = Classifier(model, hardware, described, settings.precision, tokens)
        scores = evaluate(answerer, table, seen, settings, workspace_appearances(), False)
    return scores.summary | {"by_question_type": scores.by_question_type}


def _pictures(image_ids: pa.ChunkedArray) -> list[Picture]:
    listed, dataset = read_table(TABLES / "pictures.parquet"), DatasetSettings.read()
    listed = listed.filter(pc.field("image_id").isin(pc.unique(image_ids)))
    return listed_pictures(with_keys(listed, dataset, needs_files=True), dataset)


def _seen_on_demand(answerer: Answerer, pictures: list[Picture]) -> Seen:
    class OnDemand(UserDict[str, Any]):
        def __getitem__(self, image_id: str) -> Any:
            return answerer.see(open_picture(self.data[image_id].read()))

    return OnDemand({picture.image_id: picture for picture in pictures})


def _extract(
    folder: Path, model: SavedModel, image_ids: pa.ChunkedArray, scratch: Path
) -> tuple[FeatureStore, FeatureStore | None]:
    """The features, and any tokens that the question encoder attends to."""
    features, identity = FeatureSettings.read(), model.manifest.extractor
    if not SOURCES[features.chosen_source()].reads_pictures:
        raise InputError("the model needs pictures, but features.source is files")
    extractor = load_saved_extractor(identity, folder / DETECTOR_FOLDER, features.precision)
    policy = FaultPolicy(features.unreadable == "skip", questions_about=questions_about)
    pictures, tower = _pictures(image_ids), token_extractor(model, features.precision)

    def store(own: Extractor) -> FeatureStore:
        extract_store(scratch / own.kind, pictures, own, features.precision, policy)
        return FeatureStore(scratch / own.kind)

    return store(extractor), store(tower) if tower else None


def _descriptions(
    folder: Path, model: SavedModel, image_ids: pa.ChunkedArray, store: FeatureStore
) -> dict[str, str]:
    if model.network.settings.description_source != "captions":
        return given_descriptions(model.network.settings)
    captioner = Captioner(folder / CAPTIONER_FOLDER)
    usable = [picture for picture in _pictures(image_ids) if picture.image_id in store]
    extracted = (
        captioner.extract(one.read()) for one in progress(usable, "Captioning", "pictures")
    )
    captions = zip(usable, captioner.captions(extracted), strict=True)
    return {picture.image_id: caption.text for picture, caption in captions}
