"""For a question encoder that attends to the picture, store what its own vision tower sees."""

from functools import partial
from pathlib import Path

from vqa_pipeline.datasets.image_index import listed_pictures, questions_about
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.origin import write_no_store, write_origin
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.paths import IMAGE_TOKENS
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.runner import require_unchanged, run_stage
from vqa_pipeline.pipeline.sources import resolve_sources
from vqa_pipeline.runtime.distributed import is_launched, launch, wants_launching


def main() -> None:
    sources, settings = resolve_sources(read_yaml(PARAMS)), FeatureSettings.read()
    if not (tower := sources.question_tower()):
        write_no_store(IMAGE_TOKENS)
        return

    from vqa_pipeline.extractors.encoder import TokenExtractor
    from vqa_pipeline.extractors.extract import extract_share, extract_store
    from vqa_pipeline.runtime.device import choose_hardware

    precision = settings.precision
    extractor = TokenExtractor(tower, sources.question_image_size, choose_hardware(precision))
    require_unchanged("extract_tokens")  # the cache is named by the code on disk
    listed = read_table(Path("data/images/pictures.parquet"))
    pictures = listed_pictures(listed, DatasetSettings.read())
    if is_launched():
        extract_share(pictures, extractor, precision)
        return
    policy = FaultPolicy(settings.unreadable == "skip", questions_about=questions_about)
    helpers = partial(launch, f"{__package__}.extract_tokens") if wants_launching() else None
    cache = extract_store(IMAGE_TOKENS, pictures, extractor, precision, policy, helpers)
    write_origin(IMAGE_TOKENS, cache)


if __name__ == "__main__":
    run_stage("extract_tokens", main)
