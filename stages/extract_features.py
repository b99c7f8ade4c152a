"""Fill the feature store. Pictures that this extractor has seen before are not extracted again."""

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from vqa_pipeline.datasets.image_index import listed_pictures, questions_about
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.filling import FaultPolicy, extract_store, import_store
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features.import_formats import list_feature_files
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.origin import write_origin
from vqa_pipeline.io.files import read_json
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.resources import STAMPS, check_stamp
from vqa_pipeline.pipeline.runner import require_unchanged, run_stage
from vqa_pipeline.runtime.distributed import is_launched, launch, wants_launching

OUT, ORIGIN = Path("data/features"), Path("data/features_origin.json")


def main() -> None:
    dataset, settings = DatasetSettings.read(), FeatureSettings.read()
    source = read_json(STAMPS / "feature_source.json", str)
    listed = read_table(Path("data/images/pictures.parquet"))
    policy = FaultPolicy.of(settings, questions_about)
    pool: str | None
    if source == "files":
        check_stamp("features", list_feature_files(settings.files))
        pool = import_store(OUT, listed, settings.files, dataset.numbers_pictures, policy)
    else:
        pool = extract(source, listed, dataset, settings, policy)
    if pool:
        write_origin(ORIGIN, OUT, pool)


def extract(
    source: str,
    listed: pa.Table,
    dataset: DatasetSettings,
    settings: FeatureSettings,
    policy: FaultPolicy,
) -> str | None:
    """Returns the pool's name, unless this is one of the ranks that only help to fill it."""
    from vqa_pipeline.extractors.extract import extract_share, load_extractor

    saved: Any = read_json(STAMPS / "saved_extractor.json", object)
    if saved:
        settings = settings.as_used_by(ExtractorId(**saved))
    extractor = load_extractor(source, settings, Path("data/detector"))
    require_unchanged("extract_features")  # the pool is named by the code on disk
    pictures = listed_pictures(listed, dataset)
    if is_launched():
        extract_share(pictures, extractor, settings.precision)
        return None
    helpers = partial(launch, f"{__package__}.extract_features") if wants_launching() else None
    return extract_store(OUT, pictures, extractor, settings.precision, policy, helpers)


if __name__ == "__main__":
    run_stage("extract_features", main)
