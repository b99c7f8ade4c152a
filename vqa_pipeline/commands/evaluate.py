"""vqa evaluate"""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.commands.stages import run_dvc
from vqa_pipeline.console import InputError
from vqa_pipeline.datasets.picture_list import TABLES, listed_pictures, questions_about
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.settings import FeatureSettings
from vqa_pipeline.filling import FaultPolicy, extract_store
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.tables import answered, read_side_by_side, read_table
from vqa_pipeline.training.card import DETECTOR_FOLDER
from vqa_pipeline.training.saved_model import SavedModel
from vqa_pipeline.vision.extraction import load_extractor
from vqa_pipeline.workspace import kept_work


def score_saved_model(folder: Path, split: str | None) -> dict[str, Any]:
    """The model's own extractor makes its features, whichever one the workspace uses."""
    model, settings = SavedModel.load(folder), EvaluateSettings.read()
    settings = settings.model_copy(update={"split": split or settings.split})
    if settings.split is None:
        raise InputError("evaluate.split is null; choose a split with --split")
    extractor = model.card.extractor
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
            listed = read_table(Path("data/images/pictures.parquet"))
            listed = listed.filter(pc.field("image_id").isin(pc.unique(asked)))
            extract_store(
                store,
                listed_pictures(listed, DatasetSettings.read()),
                load_extractor(extractor.kind, features, folder / DETECTOR_FOLDER),
                features.precision,
                FaultPolicy.of(features, questions_about),
            )
        hardware = choose_hardware(settings.precision)
        scores = evaluate(model, table, FeatureStore(store), settings, hardware, answer_test=False)
    return scores.summary | {"by_question_type": scores.by_question_type}
