"""Checking all of params.yaml at once, so that a slip in `train` does not wait for extraction."""

from typing import Any

from vqa_pipeline.captioning.settings import CaptionerSettings, CaptionSettings
from vqa_pipeline.console import InputError
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.settings import FeatureSettings
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import PARAMS, unknown_parameter
from vqa_pipeline.text.settings import AnswerSettings, QuestionSettings, VocabSettings
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.vision.detector.settings import DetectorSettings

SECTIONS = (
    DatasetSettings,
    DetectorSettings,
    FeatureSettings,
    VocabSettings,
    QuestionSettings,
    AnswerSettings,
    ModelSettings,
    TrainSettings,
    EvaluateSettings,
)
CAPTION_SECTIONS = (CaptionSettings, CaptionerSettings)  # only that pipeline needs them


def check_params(params: dict[str, Any]) -> None:
    names = [settings.section for settings in (*SECTIONS, *CAPTION_SECTIONS)]
    for name in params:
        if name not in names:
            raise InputError(f"{PARAMS}: {unknown_parameter(str(name), names)}")
    for settings in (*SECTIONS, *(some for some in CAPTION_SECTIONS if some.section in params)):
        settings.read(params)
    EvaluateSettings.read(params).require_held_out(TrainSettings.read(params).splits)
