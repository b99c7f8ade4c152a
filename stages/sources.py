"""Check params.yaml, and stamp the user's files by content. Always runs."""

from pathlib import Path

from vqa_pipeline.datasets.holdout_copies import holdout_copies
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.origin import seed_from_store
from vqa_pipeline.io.resources import STAMPS, stamp
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.idle_changes import refuse_idle_changes
from vqa_pipeline.pipeline.runner import run_stage, write_stamps
from vqa_pipeline.pipeline.scaffold import NOT_RUN
from vqa_pipeline.pipeline.sources import Plan


def main() -> None:
    plan = Plan.of(params := read_yaml(PARAMS))
    refuse_idle_changes(params)
    seed_from_store(Path("data/features_origin.json"), Path("data/features"))
    if plan.note:
        print(plan.note)
    stamps = {subject: stamp(subject, inputs) for subject, inputs in plan.inputs.items()}
    choices = {
        "feature_source": plan.feature_source,
        "detector_source": plan.detector_source,
        "saved_extractor": plan.saved_extractor,
        "copies": holdout_copies(DatasetSettings.read(params), plan.feature_source),
    }
    write_stamps("dvc.yaml", stamps | choices)
    (STAMPS / "not_run.txt").write_bytes(NOT_RUN)


if __name__ == "__main__":
    run_stage("sources", main)
