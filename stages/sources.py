"""Check params.yaml, and stamp the user's files by content. Always runs."""

from pathlib import Path

from vqa_pipeline.features.adopting import adopt_shards
from vqa_pipeline.files import replacing_folder, write_json
from vqa_pipeline.inputs import STAMPS, stamp
from vqa_pipeline.installed import (
    STAGES_PACKAGE,
    hashes_of_code,
    require_current_pipeline,
    stamp_of_code,
)
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.plan import Plan

from .running import run_stage


def main() -> None:
    plan = Plan.of(read_yaml(PARAMS))
    adopt_shards(Path("data/features_origin.json"), Path("data/features"))
    if plan.note:
        print(plan.note)
    stamps = {subject: stamp(subject, inputs) for subject, inputs in plan.inputs.items()}
    choices = {
        "feature_source": plan.feature_source,
        "detector_source": plan.detector_source,
        "saved_extractor": plan.saved_extractor,
    }
    code = {}
    if __package__ == STAGES_PACKAGE:
        require_current_pipeline()
        code = {Path(stamp_of_code(name)).stem: files for name, files in hashes_of_code().items()}
    with replacing_folder(STAMPS) as folder:
        for subject, content in (stamps | choices | code).items():
            write_json(folder / f"{subject}.json", content)


if __name__ == "__main__":
    run_stage("sources", main)
