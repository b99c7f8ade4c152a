"""Where a workspace's features come from, and every file that its parameters call for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from vqa_pipeline.captioning.settings import CaptionSettings
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import FeatureSettings, require_detectron2
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.inference.manifest import DETECTOR_FOLDER, manifest_of, read_manifest
from vqa_pipeline.io.hub import encoder_files, local_encoder
from vqa_pipeline.io.paths import workspace_root
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.settings import NO_LABELS, ModelSettings
from vqa_pipeline.pipeline.presets import check_params
from vqa_pipeline.text.settings import VocabSettings
from vqa_pipeline.training.settings import TrainSettings

STAGE_FOLDERS = ("data", "metrics", ".vqa")
# What the stages put in each folder that they replace. Anything else there is the user's.
WRITTEN_BY_STAGES = {
    "data/tables": ("questions.parquet", "answers.parquet", "pictures.parquet", "boxes.parquet"),
    "data/scenes": ("train*", "val*", "test*", "boxed*", "unused"),
    "data/vocab": ("words.parquet", "vectors.safetensors"),
    "data/answers": ("vocabulary.parquet", "targets.parquet"),
    "data/images": ("pictures.parquet", "boxed.parquet", "appearances.parquet"),
    "data/detector": ("detector.json", "weights.safetensors", "grid.safetensors"),
    "data/features": ("store.json", "index.parquet", "shards"),
    "data/model": (
        "model.json",
        "weights.safetensors",
        "trained_on.parquet",
        "detector",
        "code",
        "text_encoder",
        "captioner",
    ),
    "data/descriptions/*": ("descriptions.parquet", "captioner"),
    "data/captioning/scenes": ("train", "val", "test", "unused"),
    "data/captioning/tables": ("captions.parquet", "pictures.parquet"),
    "data/captioning/images": ("pictures.parquet", "left_out.json"),
    "data/captioning/features": ("store.json", "index.parquet", "shards"),
    "data/captioning/*model": ("captioner.json", "weights.safetensors", "trained_on.parquet"),
    "data/captioning/results": ("val.json", "test.json", "captions.parquet"),
    "data/results": ("val.json", "val.parquet", "test.json", "test.parquet"),
}


@dataclass(frozen=True)
class Plan:
    feature_source: str  # regions, grid, files or none
    detector_source: str | None  # detector.source, or `saved`; None if no detector is needed
    saved_extractor: ExtractorId | None  # that of train.init_from, which then replaces `features`
    inputs: dict[str, list[Input]]  # by the stamp that stands for them
    pictures: list[Input]  # folders and zips, and any captions, which later stages stamp
    note: str

    @classmethod
    def of(cls, params: dict[str, Any]) -> Self:
        check_params(params)
        dataset, detector = DatasetSettings.read(params), DetectorSettings.read(params)
        features, start = FeatureSettings.read(params), TrainSettings.read(params).initial_model()
        model = ModelSettings.read(params)
        inputs = {
            "questions": dataset.question_files(),
            "vectors": VocabSettings.read(params).vector_files(),
            "start": [manifest_of(start)] if start else [],
            "model": model_inputs(model),
            "boxes": [],
            "checkpoint": [],
            "features": [],
        }
        source, note = features.chosen_source(), ""
        saved = _extractor_of(start, model, VocabSettings.read(params)) if start else None
        if saved:
            source = saved.kind
            note = f"The extractor is that of {start}, not of the detector and features sections"
        elif features.source == "auto":
            reason = "installed" if source == "regions" else "not installed"
            note = (
                f"features.source is auto and detectron2 is {reason}, so the features are: {source}"
            )

        if model.text == "description" and not start:
            _require_descriptions(model, dataset, source)

        detector_source = None
        if source == "regions":
            require_detectron2()
        if source == "files":
            from vqa_pipeline.features.import_formats import list_feature_files

            inputs["features"] = list_feature_files(features.files)
        elif saved and start and (source == "regions" or (start.path() / DETECTOR_FOLDER).exists()):
            files = sorted((start.path() / DETECTOR_FOLDER).iterdir())
            inputs["checkpoint"] = [Input(start.parameter, str(file)) for file in files]
            detector_source = "saved"
        elif source == "regions":
            detector_source = detector.source
            if detector.source == "train":
                inputs["boxes"] = detector.box_files(dataset)
            else:
                inputs["checkpoint"] = detector.checkpoint_files()
        pictures = []
        if (source != "files" or model.descriptions == "captions") and dataset.format != "scenes":
            splits = ["train", "val", "test"] if dataset.format == "table" else dataset.splits()
            pictures = [place for split in splits for place in dataset.images(split)]
        if model.descriptions == "captions":
            pictures += CaptionSettings.read(params).inputs()
            if model.text != "description":
                note += f"\n{model.name} reads no description, so the captioner runs in vain"
        if inputs["boxes"]:
            pictures.append(detector.box_input("images", dataset))
        protect_from_stages([*pictures, *(file for files in inputs.values() for file in files)])
        return cls(source, detector_source, saved, inputs, pictures, note.strip())


def _require_descriptions(model: ModelSettings, dataset: DatasetSettings, features: str) -> None:
    if model.descriptions == "labels" and features in ("grid", "none"):
        raise InputError(NO_LABELS)
    if model.descriptions == "file" and not dataset.descriptions:
        raise InputError("model.descriptions is file, but dataset.descriptions is null")


def protect_from_stages(inputs: Sequence[Input]) -> None:
    """DVC deletes a stage's outputs before it runs, whoever put a file there."""
    root = workspace_root()
    ours = tuple(os.path.join(os.path.realpath(root / name), "") for name in STAGE_FOLDERS)
    real_folder = cache(os.path.realpath)  # there may be a file for every picture
    for source in inputs:
        path = os.path.join(root, os.path.expanduser(source.whole))
        folder, name = os.path.split(path)
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        path = os.path.join(real_folder(folder), name) if is_plain else os.path.realpath(path)
        if not source.is_remote and os.path.join(path, "").startswith(ours):
            raise InputError(
                f"{source} is in a folder that the stages overwrite; move it to inputs/"
            )
    for name, written in WRITTEN_BY_STAGES.items():
        for file in root.glob(f"{name}/[!.]*"):
            if not any(map(file.match, written)):
                raise InputError(
                    f"a stage would delete {file.relative_to(root)}; move it to inputs/"
                )


def _extractor_of(start: Input, model: ModelSettings, vocab: VocabSettings) -> ExtractorId | None:
    """None for a model of imported features, which no extractor here can make."""
    protect_from_stages([start])
    manifest = read_manifest(start.path())
    manifest.settings.require_same_kind(model)
    manifest.require_word_width(vocab.width)
    return None if manifest.extractor.kind == "files" else manifest.extractor


def model_inputs(settings: ModelSettings) -> list[Input]:
    if settings.is_custom:
        files = CustomCode.named(settings.name).files().items()
        return [Input("model.name", str(path), telling_name=name) for name, path in files]
    folder = settings.pretrained_encoder and local_encoder(settings.pretrained_encoder)
    return [Input("model.text_encoder", str(f)) for f in encoder_files(folder)] if folder else []
