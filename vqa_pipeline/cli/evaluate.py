"""vqa evaluate"""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.batching.descriptions import given_descriptions
from vqa_pipeline.datasets.image_index import (
    TABLES,
    Picture,
    listed_pictures,
    questions_about,
    with_keys,
)
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.extractors.extract import load_extractor
from vqa_pipeline.extractors.filling import FaultPolicy, extract_store
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.export import captioner_in
from vqa_pipeline.inference.manifest import CAPTIONER_FOLDER, DETECTOR_FOLDER
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.near_copies import workspace_appearances
from vqa_pipeline.io.parquet import answered, read_side_by_side, read_table
from vqa_pipeline.io.paths import kept_work
from vqa_pipeline.io.progress import progress
from vqa_pipeline.pipeline.dvc_api import run_dvc
from vqa_pipeline.runtime.device import choose_hardware


def score_saved_model(folder: Path, split: str | None, code: str | None) -> dict[str, Any]:
    """The model's own extractor makes its features, whichever one the workspace uses."""
    model, settings = SavedModel.load(folder, code), EvaluateSettings.read()
    settings = settings.model_copy(update={"split": split or settings.split})
    if settings.split is None:
        raise InputError("evaluate.split is null; choose a split with --split")
    extractor = model.manifest.extractor
    run_dvc("repro", "extract_features" if extractor.kind == "files" else "images")
    table = read_side_by_side(TABLES / "questions.parquet", TABLES / "answers.parquet")
    if split == "all":
        table = table.filter(pc.field("main_answer").is_valid())
        table = table.set_column(0, "split", pa.repeat("all", len(table)))
    asked = answered(table, [settings.split], "the split to score")["image_id"]

    kept_work().mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept_work()) as scratch:
        store = Path("data/features")
        if extractor.kind != "files":
            store, features = Path(scratch, "store"), FeatureSettings.read().as_used_by(extractor)
            if features.source == "files":
                raise InputError("the model needs pictures, but features.source is files")
            extract_store(
                store,
                _pictures(asked),
                load_extractor(extractor.kind, features, folder / DETECTOR_FOLDER),
                features.precision,
                FaultPolicy.of(features, questions_about),
            )
        hardware, stored = choose_hardware(settings.precision), FeatureStore(store)
        described = _descriptions(folder, model, asked, stored)
        scores = evaluate(
            model,
            table,
            stored,
            settings,
            hardware,
            described,
            workspace_appearances(),
            answer_test=False,
        )
    return scores.summary | {"by_question_type": scores.by_question_type}


def _pictures(image_ids: pa.ChunkedArray) -> list[Picture]:
    listed, dataset = read_table(TABLES / "pictures.parquet"), DatasetSettings.read()
    listed = listed.filter(pc.field("image_id").isin(pc.unique(image_ids)))
    return listed_pictures(with_keys(listed, dataset, needs_files=True), dataset)


def _descriptions(
    folder: Path, model: SavedModel, image_ids: pa.ChunkedArray, store: FeatureStore
) -> dict[str, str]:
    if not (folder / CAPTIONER_FOLDER).exists():
        return given_descriptions(model.network.settings)
    captioner, pictures = captioner_in(folder), _pictures(image_ids)
    usable = [picture for picture in pictures if picture.image_id in store]
    extracted = (
        captioner.extract(one.read()) for one in progress(usable, "Captioning", "pictures")
    )
    captions = zip(usable, captioner.captions(extracted), strict=True)
    return {picture.image_id: caption.text for picture, caption in captions}
