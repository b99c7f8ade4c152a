"""Stamps: for each stage, a file that stands for the user's inputs and the choices that it reads.

No user's path is a DVC dependency. A pipeline's first stage writes the stamps instead, so that
touching or moving a file re-runs nothing and editing one always does.
"""

import shutil
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from vqa_pipeline.captioning.settings import CaptionerSettings, CaptionSettings
from vqa_pipeline.datasets.holdout_copies import holdout_copies
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import MissingInput
from vqa_pipeline.io.files import read_json, write_json
from vqa_pipeline.io.resources import stamp
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.sources import resolve_sources
from vqa_pipeline.pipeline.stages import (
    declared,
    deps_of,
    hashes_of_code,
    is_installed,
    require_installed_stages,
    stages_in,
    stamp_file,
)

Parts = dict[str, Callable[[], object]]  # each is worked out alone, since some inputs may be gone


def read_stamp(stage: str) -> dict[str, Any]:
    return read_json(stamp_file(stage), dict)


def has_stamp(stage: str) -> bool:
    return stamp_file(stage) in deps_of(declared(stage))


def write_stamps(pipeline: str) -> None:
    """All that can be are written, even if an input is missing: training may not need it."""
    if is_installed():
        require_installed_stages(pipeline)
    parts, missing = stamp_parts(pipeline), []
    for stage in filter(has_stamp, list(stages_in(pipeline))):
        try:
            write_json(stamp_file(stage), {name: part() for name, part in parts(stage).items()})
        except MissingInput as error:
            missing.append(error)
    if missing:
        raise missing[0]


def changed_parts(stage: str, parts: Parts) -> tuple[list[str], bool]:
    """What differs from the stage's stamp, and whether any input is missing."""
    stamped, changed, is_missing = read_stamp(stage), [], False
    for name, part in parts.items():
        try:
            if msgspec.json.decode(msgspec.json.encode(part())) != stamped.get(name):
                changed.append(name)
        except MissingInput:
            is_missing = True
    return changed, is_missing


def stamp_parts(pipeline: str) -> Callable[[str], Parts]:
    by_stage = (_answering if pipeline == "dvc.yaml" else _captioning)(read_yaml(PARAMS))
    return lambda stage: (
        by_stage.get(stage, {})
        | ({"code": partial(hashes_of_code, stage)} if is_installed() else {})
    )


def _answering(params: dict[str, Any]) -> dict[str, Parts]:
    sources, dataset = cache(partial(resolve_sources, params)), DatasetSettings.read(params)

    def of(*subjects: str) -> Parts:
        return {name: partial(lambda n: stamp(n, sources().files[n]()), name) for name in subjects}

    saved: Parts = {"saved extractor": lambda: sources().saved_extractor}
    copies: Parts = {"copies": lambda: holdout_copies(dataset, sources().features.reads_pictures)}
    return {
        "prepare": of("questions", "boxes") | copies,
        "build_vocab": of("vectors"),
        "detector": of("checkpoint") | saved | {"detector.source": lambda: sources().detector},
        "extract_features": of("features") | saved | {"features.source": lambda: sources().kind},
        "extract_tokens": of("question encoder", "initial model")
        | {"model.question_encoder": lambda: sources().question_encoder}
        | {"model.question_image_size": lambda: sources().question_image_size},
        "train": of("initial model", "model", "question encoder"),
    }


def _captioning(params: dict[str, Any]) -> dict[str, Parts]:
    files, meteor = (
        CaptionSettings.read(params).files(),
        CaptionerSettings.read(params).evaluate.meteor,
    )
    return {
        "caption_prepare": {"captions": lambda: stamp("captions", list(files.values()))},
        "caption_evaluate": {"meteor": lambda: meteor and bool(shutil.which("java"))},
    }
