"""Cache what the frozen layers make of each picture. None is extracted twice."""

from vqa_pipeline.captioning.extraction import extract_maps
from vqa_pipeline.captioning.settings import DATA, CaptionerSettings, CaptionSettings
from vqa_pipeline.datasets.picture_list import listed_pictures
from vqa_pipeline.features.adopting import write_origin
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.tables import read_table
from vqa_pipeline.vision.trunk import Trunk

from .running import require_unchanged, run_stage


def main() -> None:
    settings = CaptionerSettings.read().picture
    pictures = listed_pictures(read_table(DATA / "images/pictures.parquet"), CaptionSettings.read())
    trunk = Trunk(settings.network, choose_hardware(settings.precision))
    require_unchanged("caption_features")  # the pool is named by the code on disk
    pool = extract_maps(DATA / "features", pictures, trunk, settings)
    write_origin(DATA / "features_origin.json", DATA / "features", pool)


if __name__ == "__main__":
    run_stage("caption_features", main)
