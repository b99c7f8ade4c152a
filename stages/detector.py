"""Provide the Faster R-CNN: a published one, one trained on boxes, or a saved model's."""

import os
from functools import partial
from pathlib import Path

from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.image_index import read_picture
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.faster_rcnn.cache import (
    BOXED,
    DETECTOR,
    ORIGIN,
    DetectorOrigin,
    keep_detector,
    kept_detectors,
    recipe_of,
    write_detector_origin,
)
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.io.files import UNUSED, encode_json, link_outputs, read_json, write_bytes
from vqa_pipeline.io.hashing import hash_code
from vqa_pipeline.io.images import kind_of
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.paths import DETECTOR_FILES
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import checkpoint_folder, require_unchanged, run_stage
from vqa_pipeline.pipeline.sources import resolve_sources


def main() -> None:
    sources, settings = resolve_sources(read_yaml(PARAMS)), DetectorSettings.read()
    sources.features.require_libraries()
    write_bytes(ORIGIN, UNUSED)
    if sources.detector == "train":
        train(settings)
    elif sources.detector == "saved":
        for name in DETECTOR_FILES:  # not linked, or DVC would make the user's file read-only
            write_bytes(DETECTOR / name, (sources.saved_folder / name).read_bytes())
    elif sources.detector:
        from vqa_pipeline.extractors.faster_rcnn.network import save_detector
        from vqa_pipeline.extractors.faster_rcnn.published import convert_checkpoint

        save_detector(DETECTOR, *convert_checkpoint(settings))
    else:
        print("These features need no detector")
        link_outputs(None, DETECTOR, DETECTOR_FILES)


def train(settings: DetectorSettings) -> None:
    recipe, code = (
        recipe_of(settings),
        hash_code("io", "runtime", "extractors", os.path.abspath(__file__)),
    )
    kept = kept_detectors(recipe)
    folder = next((folder for folder, origin in kept.items() if origin.code == code), None)
    origin = kept[folder] if folder else None
    if not origin:
        folder, origin = train_unless_kept(settings, kept, DetectorOrigin(recipe, code, "", None))
    if folder:
        print("The detector that was trained before still holds")
        link_outputs(folder, DETECTOR, DETECTOR_FILES)
    require_unchanged("detector")
    write_detector_origin(origin)
    keep_detector()


def train_unless_kept(
    settings: DetectorSettings, kept: dict[Path, DetectorOrigin], origin: DetectorOrigin
) -> tuple[Path | None, DetectorOrigin]:
    import torch

    from vqa_pipeline.extractors.faster_rcnn.network import save_detector
    from vqa_pipeline.extractors.faster_rcnn.training import (
        BoxedPicture,
        train_detector,
        trial_steps,
    )
    from vqa_pipeline.runtime.checkpoints import Checkpoint
    from vqa_pipeline.runtime.device import choose_hardware

    files = Pictures([settings.box_input("images", DatasetSettings.read())])
    pictures = [
        BoxedPicture(
            row["file"],
            partial(read_picture, files, row["file"], row["key"]),
            row["boxes_xyxy"],
            row["labels"],
        )
        for row in read_table(BOXED).to_pylist()
    ]
    hardware = choose_hardware("float32")
    description, origin.trial = trial_steps(pictures, settings, hardware.device)
    origin.machine = "" if hardware.on_gpu else hardware.machine
    for folder, older in kept.items():
        config = read_json(folder / DETECTOR_FILES[0], dict)["config"]
        if encode_json(config) != encode_json(description.config):
            continue
        # Release 0.3 trained as this one does, but decoded scans wrongly.
        scans = (kind_of(picture.read()).startswith("scan") for picture in pictures)
        if not any(scans) if older.trial is None else older.agrees_with(origin):
            return folder, origin
    print(f"Training a detector on {len(pictures):,} pictures, on {hardware}")
    with checkpoint_folder("detector", hardware.device.type, torch.__version__) as folder:
        trained = train_detector(pictures, settings, hardware.device, Checkpoint(folder))
        save_detector(DETECTOR, *trained)
    return None, origin


if __name__ == "__main__":
    run_stage("detector", main)
