"""Check params.yaml, and stamp the user's files by content. Always runs."""

from pathlib import Path

from vqa_pipeline.datasets.scenes.files import show_scenes
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.extractors.faster_rcnn.cache import keep_detector
from vqa_pipeline.features.origin import seed_from_store
from vqa_pipeline.io.files import NOT_RUN, write_bytes
from vqa_pipeline.io.paths import IMAGE_TOKENS
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.idle_changes import refuse_idle_changes
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.pipeline.sources import protect_from_stages, resolve_sources
from vqa_pipeline.pipeline.stamps import write_stamps
from vqa_pipeline.pipeline.upgrade import upgrade_kept_work


def main() -> None:
    sources, dataset = resolve_sources(params := read_yaml(PARAMS)), DatasetSettings.read(params)
    sources.features.require_libraries()
    refuse_idle_changes(params)
    upgrade_kept_work()
    for store in (Path("data/features"), IMAGE_TOKENS):
        seed_from_store(store)
    keep_detector()
    if sources.note:
        print(sources.note)
    write_bytes(Path("data/sources/not_run.txt"), NOT_RUN)
    write_stamps("dvc.yaml")
    protect_from_stages(sources.inputs())
    if dataset.format == "scenes":
        show_scenes(dataset.scenes.folder(), Path("data/scenes"))


if __name__ == "__main__":
    run_stage("sources", main)
