"""Fill the feature store. Pictures that this extractor has seen before are not extracted again."""

from functools import partial
from pathlib import Path

from vqa_pipeline.datasets.image_index import listed_pictures, questions_about
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.faster_rcnn.cache import DETECTOR
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.importing import import_store
from vqa_pipeline.features.origin import write_origin
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import require_unchanged, run_stage
from vqa_pipeline.pipeline.sources import resolve_sources
from vqa_pipeline.runtime.distributed import is_launched, launch, wants_launching

OUT = Path("data/features")


def main() -> None:
    dataset, settings = DatasetSettings.read(), FeatureSettings.read()
    sources = resolve_sources(read_yaml(PARAMS))
    listed = read_table(Path("data/images/pictures.parquet"))
    policy = FaultPolicy(settings.unreadable == "skip", questions_about=questions_about)
    if not sources.features.reads_pictures:
        write_origin(
            OUT, import_store(OUT, listed, settings.files, dataset.numbers_pictures, policy)
        )
        return

    from vqa_pipeline.extractors.base import load_extractor, load_saved_extractor
    from vqa_pipeline.extractors.extract import extract_share, extract_store

    if saved := sources.saved_extractor:
        extractor = load_saved_extractor(saved, sources.saved_folder, settings.precision)
    else:
        extractor = load_extractor(sources.kind, settings, DETECTOR if sources.detector else None)
    require_unchanged("extract_features")  # the cache is named by the code on disk
    pictures = listed_pictures(listed, dataset)
    if is_launched():
        extract_share(pictures, extractor, settings.precision)
        return
    helpers = partial(launch, f"{__package__}.extract_features") if wants_launching() else None
    write_origin(OUT, extract_store(OUT, pictures, extractor, settings.precision, policy, helpers))


if __name__ == "__main__":
    run_stage("extract_features", main)
