"""Fill the feature store. Pictures that this extractor has seen before are not extracted again."""

from pathlib import Path
from typing import Any

from stages.running import run_stage
from vqa_pipeline.datasets.picture_list import listed_pictures, questions_about
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.foreign import list_feature_files
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.settings import FeatureSettings
from vqa_pipeline.files import read_json
from vqa_pipeline.filling import FaultPolicy, extract_store, import_store
from vqa_pipeline.inputs import STAMPS, check_stamp
from vqa_pipeline.tables import read_table

OUT = Path("data/features")


def main() -> None:
    dataset, settings = DatasetSettings.read(), FeatureSettings.read()
    source = read_json(STAMPS / "feature_source.json", str)
    listed = read_table(Path("data/images/pictures.parquet"))
    policy = FaultPolicy.of(settings, questions_about)
    if source == "files":
        check_stamp("features", list_feature_files(settings.files))
        import_store(OUT, listed, settings.files, dataset.numbers_pictures, policy)
        return

    from vqa_pipeline.vision.extraction import load_extractor

    saved: Any = read_json(STAMPS / "saved_extractor.json", object)
    if saved:
        settings = settings.as_used_by(Extractor(**saved))
    extractor = load_extractor(source, settings, Path("data/detector"))
    extract_store(OUT, listed_pictures(listed, dataset), extractor, settings.precision, policy)


if __name__ == "__main__":
    run_stage("extract_features", main)
