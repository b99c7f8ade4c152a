"""Fill the feature store. Pictures that this extractor has seen before are not extracted again."""

from functools import cache, partial
from pathlib import Path

from vqa_pipeline.console import exit_on_error
from vqa_pipeline.datasets.picture_files import PictureFolder
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.settings import FeatureSettings
from vqa_pipeline.files import read_json
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.inputs import STAMPS
from vqa_pipeline.tables import read_table
from vqa_pipeline.vision.extraction import Picture, fill_store, load_extractor


def main() -> None:
    dataset = DatasetSettings.read()
    source = read_json(STAMPS / "feature_source.json", str)
    hardware = choose_hardware("float32")
    extractor = load_extractor(source, FeatureSettings.read(), Path("data/detector"), hardware)

    @cache
    def folder_of(split: str) -> PictureFolder:
        return PictureFolder(dataset.required(split, "images"))

    pictures = [
        Picture(
            row["image_id"],
            row["key"],
            row["file"],
            partial(folder_of(row["listed_in"]).read, row["file"], row["key"]),
        )
        for row in read_table(Path("data/images/pictures.parquet")).to_pylist()
    ]
    fill_store(Path("data/features"), pictures, extractor)


if __name__ == "__main__":
    exit_on_error(main)
