"""Cache what the frozen layers make of each picture. None is extracted twice."""

from vqa_pipeline.captioning.extraction import extract_maps
from vqa_pipeline.captioning.settings import DATA, CaptionerSettings, CaptionSettings
from vqa_pipeline.datasets.image_index import listed_pictures
from vqa_pipeline.extractors.vgg_stem import VggStem
from vqa_pipeline.features.origin import write_origin
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.pipeline.runner import require_unchanged, run_stage
from vqa_pipeline.runtime.device import choose_hardware


def main() -> None:
    settings = CaptionerSettings.read().picture
    pictures = listed_pictures(read_table(DATA / "images/pictures.parquet"), CaptionSettings.read())
    stem = VggStem(settings.network, choose_hardware(settings.precision))
    require_unchanged("caption_features")  # the cache is named by the code on disk
    write_origin(DATA / "features", extract_maps(DATA / "features", pictures, stem, settings))


if __name__ == "__main__":
    run_stage("caption_features", main)
