"""Provide the Faster R-CNN: a published one, one trained on boxes, or a saved model's."""

from functools import partial
from pathlib import Path

from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.image_index import read_picture
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import require_detectron2
from vqa_pipeline.io.files import read_json, replacing_folder, write_json
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.resources import STAMPS, Input, check_stamp
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import checkpoint_folder, run_stage

OUT = Path("data/detector")


def main() -> None:
    source = read_json(STAMPS / "detector_source.json", object)
    if source is None:
        print("These features need no detector")
        with replacing_folder(OUT) as out:
            write_json(out / "detector.json", None)
        return
    if source == "saved":
        copy_saved()
        return

    require_detectron2()
    from vqa_pipeline.extractors.faster_rcnn.network import save_detector
    from vqa_pipeline.extractors.faster_rcnn.published import convert_checkpoint

    settings = DetectorSettings.read()
    if source == "train":
        train(settings)
    else:
        converted = convert_checkpoint(settings)
        check_stamp("checkpoint", settings.checkpoint_files())
        save_detector(OUT, *converted)


def copy_saved() -> None:
    # Read as a bare value, so that editing the training settings' code never retrains a detector.
    model = Input("train.init_from", read_yaml(PARAMS)["train"]["init_from"])
    files = sorted((model.path() / "detector").iterdir())
    with replacing_folder(OUT) as out:
        for file in files:
            (out / file.name).write_bytes(file.read_bytes())
        check_stamp("checkpoint", [Input(model.parameter, str(file)) for file in files])


def train(settings: DetectorSettings) -> None:
    import torch

    from vqa_pipeline.extractors.faster_rcnn.network import save_detector
    from vqa_pipeline.extractors.faster_rcnn.training import BoxedPicture, train_detector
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
        for row in read_table(Path("data/images/boxed.parquet")).to_pylist()
    ]
    hardware = choose_hardware("float32")
    print(f"Training a detector on {len(pictures):,} pictures, on {hardware}")
    with checkpoint_folder("detector", hardware.device.type, torch.__version__) as folder:
        save_detector(OUT, *train_detector(pictures, settings, hardware.device, Checkpoint(folder)))


if __name__ == "__main__":
    run_stage("detector", main)
