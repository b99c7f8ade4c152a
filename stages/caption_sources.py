"""Check params.yaml, and stamp the user's caption files by content. Always runs."""

from vqa_pipeline.captioning.settings import DATA, CaptionSettings
from vqa_pipeline.datasets.image_index import TO_DESCRIBE
from vqa_pipeline.datasets.scenes.files import show_scenes
from vqa_pipeline.datasets.schema import DESCRIBED
from vqa_pipeline.features.origin import seed_from_store
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import check_params
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.pipeline.sources import protect_from_stages
from vqa_pipeline.pipeline.stamps import write_stamps
from vqa_pipeline.pipeline.upgrade import upgrade_kept_work


def main() -> None:
    check_params(params := read_yaml(PARAMS))
    protect_from_stages((settings := CaptionSettings.read(params)).inputs())
    upgrade_kept_work()
    seed_from_store(DATA / "features")
    # Only model.descriptions: captions ties this pipeline to the other, which writes that list.
    for source in ("labels", "file"):
        write_table(TO_DESCRIBE / f"{source}.parquet", DESCRIBED.empty_table())
    write_stamps("captioning/dvc.yaml")
    if settings.format == "scenes":
        show_scenes(settings.scenes.folder(), DATA / "scenes")


if __name__ == "__main__":
    run_stage("caption_sources", main)
