"""Where a workspace's features come from, and every file that its parameters call for."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from vqa_pipeline.captioning.settings import CaptionSettings
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import SOURCES, FeatureSettings, Source
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.inference.manifest import DETECTOR_FOLDER, manifest_of, read_manifest
from vqa_pipeline.io.hub import Pretrained, local_files
from vqa_pipeline.io.paths import workspace_root
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.settings import NO_LABELS, QUESTION_ENCODER, TEXT_ENCODER, ModelSettings
from vqa_pipeline.pipeline.presets import check_params
from vqa_pipeline.text.settings import VocabSettings
from vqa_pipeline.training.settings import TrainSettings

STAGE_FOLDERS = ("data", "metrics", ".vqa")


@dataclass(frozen=True)
class Sources:
    kind: str  # of the features
    detector: str | None  # detector.source, or `saved`; None if no detector is needed
    saved_extractor: ExtractorId | None  # that of train.init_from, which then replaces `features`
    saved_folder: Path  # with that extractor's weights
    files: dict[str, Callable[[], list[Input]]]  # by subject; listing some needs them to be here
    pictures: list[Input]  # folders and zips, and any captions, which later stages stamp
    note: str
    question_encoder: str | None  # if it may look at the pictures
    question_image_size: int | None
    initial: Input | None

    @property
    def features(self) -> Source:
        return SOURCES[self.kind]

    def question_tower(self) -> Pretrained | None:
        """The question encoder, if it attends to tokens that its own vision tower must make."""
        if not self.question_encoder:
            return None
        if self.initial:
            model = read_manifest(self.initial.path()).question_model(self.initial.path())
        else:
            model = Pretrained.named(QUESTION_ENCODER, self.question_encoder)
        return model if model and model.asks_pictures else None

    def inputs(self) -> list[Input]:
        return [*(file for listed in self.files.values() for file in listed()), *self.pictures]


def resolve_sources(params: dict[str, Any]) -> Sources:
    check_params(params)
    dataset, detector = DatasetSettings.read(params), DetectorSettings.read(params)
    features, initial = FeatureSettings.read(params), TrainSettings.read(params).initial_model()
    model, vocab = ModelSettings.read(params), VocabSettings.read(params)
    kind, saved, note = features.chosen_source(), None, ""
    if initial and not (saved := _extractor_of(initial, model, vocab)).is_imported:
        kind = saved.kind
        note = f"The extractor is that of {initial}, not of the detector and features sections"
    elif features.source == "auto":
        reason = "installed" if SOURCES[kind].needs_detector else "not installed"
        note = f"features.source is auto and detectron2 is {reason}, so the features are: {kind}"
    source, saved = SOURCES[kind], None if not saved or saved.is_imported else saved
    if model.description_source == "labels" and not (source.gives_labels or initial):
        raise InputError(NO_LABELS)
    if model.description_source == "file" and not (dataset.descriptions or initial):
        raise InputError("model.descriptions is file, but dataset.descriptions is null")

    made_by = ("saved" if saved else detector.source) if source.needs_detector else None
    is_trained, is_published = made_by == "train", made_by not in (None, "train", "saved")
    shape = read_manifest(initial.path()).settings if initial else model
    asking, sees = shape.encodes_questions_with, source.reads_pictures and not source.is_blind
    if asking and not sees:
        note += f"\nThe features are `{kind}`, so {asking} reads the questions without the pictures"
    files: dict[str, Callable[[], list[Input]]] = {
        "questions": dataset.question_files,
        "vectors": vocab.vector_files,
        "initial model": lambda: [manifest_of(initial)] if initial else [],
        "model": lambda: model_inputs(model),
        "boxes": lambda: [detector.box_input("annotations", dataset)] if is_trained else [],
        "checkpoint": detector.checkpoint_files if is_published else list,
        "features": list if saved else partial(source.files, features),
        "question encoder": partial(local_files, QUESTION_ENCODER, None if initial else asking),
    }
    pictures = [detector.box_input("images", dataset)] if is_trained else []
    if source.reads_pictures or model.descriptions == "captions":
        splits = ["train", "val", "test"] if dataset.is_table else dataset.splits()
        pictures += [place for split in splits for place in dataset.images(split)]
    if model.descriptions == "captions":
        pictures += CaptionSettings.read(params).inputs()
        if not model.description_source:
            note += f"\n{model.name} reads no description, so the captioner runs in vain"
    folder = (initial.path() if initial else Path()) / DETECTOR_FOLDER
    looking, size = (asking, shape.question_image_size) if asking and sees else (None, None)
    return Sources(
        kind, made_by, saved, folder, files, pictures, note.strip(), looking, size, initial
    )


def protect_from_stages(inputs: Sequence[Input]) -> None:
    """An input must not be, or become, some stage's output."""
    root = workspace_root()
    ours = tuple(os.path.join(os.path.realpath(root / name), "") for name in STAGE_FOLDERS)
    real_folder = cache(os.path.realpath)  # there may be a file for every picture
    for source in inputs:
        path = os.path.join(root, os.path.expanduser(source.whole))
        folder, name = os.path.split(path)
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        path = os.path.join(real_folder(folder), name) if is_plain else os.path.realpath(path)
        is_drawn = source.parameter.endswith(".scenes")
        if not (source.is_remote or is_drawn) and os.path.join(path, "").startswith(ours):
            raise InputError(
                f"{source} is in a folder that the stages overwrite; move it to inputs/"
            )


def _extractor_of(initial: Input, model: ModelSettings, vocab: VocabSettings) -> ExtractorId:
    protect_from_stages([initial])
    manifest = read_manifest(initial.path())
    manifest.settings.require_same_kind(model)
    manifest.require_word_width(vocab.width)
    return manifest.extractor


def model_inputs(settings: ModelSettings) -> list[Input]:
    if settings.is_custom:
        files = CustomCode.named(settings.name).files().items()
        return [Input("model.name", str(path), telling_name=name) for name, path in files]
    return local_files(TEXT_ENCODER, settings.pretrained_encoder)
