"""Fill the feature store. Pictures that this extractor has seen before are not extracted again."""

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from vqa_pipeline.datasets.picture_list import listed_pictures, questions_about
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.adopting import write_origin
from vqa_pipeline.features.foreign import list_feature_files
from vqa_pipeline.features.layout import Extractor
from vqa_pipeline.features.settings import FeatureSettings
from vqa_pipeline.files import read_json
from vqa_pipeline.filling import FaultPolicy, extract_store, import_store
from vqa_pipeline.inputs import STAMPS, check_stamp
from vqa_pipeline.ranks import is_launched, launch, wants_launching
from vqa_pipeline.tables import read_table

from .running import require_unchanged, run_stage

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
    from vqa_pipeline.vision.extraction import extract_share, load_extractor

    saved: Any = read_json(STAMPS / "saved_extractor.json", object)
    if saved:
        settings = settings.as_used_by(Extractor(**saved))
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
