"""Check params.yaml, and stamp the user's caption files by content. Always runs."""

import shutil

from vqa_pipeline.captioning.settings import DATA, CaptionerSettings, CaptionSettings
from vqa_pipeline.datasets.image_index import TO_DESCRIBE
from vqa_pipeline.datasets.schema import DESCRIBED
from vqa_pipeline.features.origin import seed_from_store
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.io.resources import stamp
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import check_params
from vqa_pipeline.pipeline.runner import run_stage, write_stamps
from vqa_pipeline.pipeline.sources import protect_from_stages


def main() -> None:
    check_params(params := read_yaml(PARAMS))
    settings, captioner = CaptionSettings.read(params), CaptionerSettings.read(params)
    protect_from_stages(settings.inputs())
    if (DATA / "features").is_dir():  # and not a placeholder
        seed_from_store(DATA / "features_origin.json", DATA / "features")
    stamps = {
        "captions": stamp("captions", list(settings.files().values())),
        "meteor": captioner.evaluate.meteor and bool(shutil.which("java")),
    }
    write_stamps("captioning/dvc.yaml", stamps)
    # Only model.descriptions: captions ties this pipeline to the other, which writes that list.
    for source in ("labels", "file"):
        write_table(TO_DESCRIBE / f"{source}.parquet", DESCRIBED.empty_table())


if __name__ == "__main__":
    run_stage("caption_sources", main)
