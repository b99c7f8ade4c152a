"""The model that `train` has written, for the stages after it."""

from pathlib import Path

from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.resources import check_stamp
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.sources import model_inputs


def trained_model() -> SavedModel:
    named = ModelSettings.read()
    model = SavedModel.load(Path("data/model"), named.name)
    if named.is_custom:
        check_stamp("model", model_inputs(named))
    return model
