"""Workspaces whose code is an installed package, and not a checkout around them.

Their dvc.yaml is made from the project's. A stage cannot depend on files that lie wherever pip put
them, so it depends on a stamp of those files, which `sources` renews in every run.
"""

from functools import cache
from pathlib import Path
from typing import Any

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.paths import IS_WHEEL, PACKAGE, PROJECT
from vqa_pipeline.params import read_yaml

STAGES_PACKAGE, CODE = "vqa_pipeline.stages", ("stages/", "vqa_pipeline/")
OUTPUT_KINDS = ("outs", "metrics", "plots")

# Each pipeline, with the folder in which its first stage leaves its stamps.
PIPELINES = {"dvc.yaml": "data/sources", "captioning/dvc.yaml": "data/captioning/sources"}


def pipeline_of(stage: str) -> str:
    return "captioning/dvc.yaml" if stage.startswith("caption_") else "dvc.yaml"


def stamp_of_code(stage: str) -> str:
    return f"{PIPELINES[pipeline_of(stage)]}/{stage}_code.json"


def outputs_of(stage: dict[str, Any]) -> list[str]:
    return [_path_of(entry) for kind in OUTPUT_KINDS for entry in stage.get(kind, ())]


def missing_from(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, list[Any]]:
    """What a workspace's stage lacks of ours. An output counts whatever options it was given."""
    missing = {
        kind: [entry for entry in ours.get(kind, ()) if entry not in theirs.get(kind, ())]
        for kind in ("deps", "params")
    }
    for kind in OUTPUT_KINDS:
        missing[kind] = [e for e in ours.get(kind, ()) if _path_of(e) not in outputs_of(theirs)]
    return {kind: entries for kind, entries in missing.items() if entries}


def _path_of(output: str | dict[str, Any]) -> str:
    return output if isinstance(output, str) else next(iter(output))


def workspace_pipeline(file: str) -> dict[str, Any]:
    pipeline = read_yaml(PROJECT / file)
    for name, stage in pipeline["stages"].items():
        stage["cmd"] = f"python -m {STAGES_PACKAGE}.{name}"
        if any(dep.startswith(CODE) for dep in stage.get("deps", ())):
            data = [dep for dep in stage["deps"] if not dep.startswith(CODE)]
            stage["deps"] = [*data, stamp_of_code(name)]
    return pipeline


def hashes_of_code(stage: str) -> dict[str, str]:
    """The hash of each installed file that a stage would depend on in a checkout."""
    stages = PACKAGE / "stages" if IS_WHEEL else PROJECT / "stages"
    homes = {"stages": stages, "vqa_pipeline": PACKAGE}
    deps = _project_stages(pipeline_of(stage))[stage].get("deps", [])
    parts = {dep: dep.split("/", 1) for dep in deps if dep.startswith(CODE)}
    return {dep: hash_file(homes[top] / rest) for dep, (top, rest) in parts.items()}


def stamps_of_code(file: str) -> dict[str, dict[str, str]]:
    """For a pipeline's first stage to write, by their names."""
    _require_current(file)
    return {Path(stamp_of_code(name)).stem: hashes_of_code(name) for name in _project_stages(file)}


@cache
def _project_stages(file: str) -> dict[str, Any]:
    return read_yaml(PROJECT / file)["stages"]


def _require_current(file: str) -> None:
    """A user may add stages, and dependencies to ours, but none of ours may be missing."""
    theirs = read_yaml(Path(file))["stages"]
    for name, stage in workspace_pipeline(file)["stages"].items():
        if missing_from(theirs.get(name, {}), stage):
            raise InputError(
                f"the stage {name} in {file} is not that of the installed release; "
                "run `vqa init --update .`"
            )
