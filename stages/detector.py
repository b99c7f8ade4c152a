"""Train the Faster R-CNN on the boxed pictures."""

from functools import partial
from pathlib import Path

from vqa_pipeline.console import exit_on_error
from vqa_pipeline.datasets.picture_files import PictureFolder
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.settings import require_detectron2
from vqa_pipeline.files import replacing_folder, write_json
from vqa_pipeline.tables import read_table
from vqa_pipeline.vision.detector.settings import DetectorSettings

OUT = Path("data/detector")


def main() -> None:
    boxed = read_table(Path("data/images/boxed.parquet")).to_pylist()
    if not boxed:
        print("These features need no detector")
        with replacing_folder(OUT) as out:
            write_json(out / "detector.json", None)
        return

    require_detectron2()
    from vqa_pipeline.hardware import choose_hardware
    from vqa_pipeline.vision.detector.network import save_detector
    from vqa_pipeline.vision.detector.training import BoxedPicture, train_detector

    settings = DetectorSettings.read()
    folder = PictureFolder(settings.box_input("images", DatasetSettings.read()))
    pictures = [
        BoxedPicture(
            row["file"],
            partial(folder.read, row["file"], row["key"]),
            row["boxes_xyxy"],
            row["labels"],
        )
        for row in boxed
    ]
    hardware = choose_hardware("float32")
    print(f"Training a detector on {len(pictures):,} pictures, on {hardware}")
    trained = train_detector(pictures, settings.network, settings.training, hardware.device)
    save_detector(OUT, *trained)


if __name__ == "__main__":
    exit_on_error(main)
