"""Workspaces whose code is an installed package, and not a checkout around them.

Their dvc.yaml is made from the project's. A stage cannot depend on files that lie wherever pip put
them, so it depends on a stamp of those files, which `sources` renews in every run.
"""

from pathlib import Path
from typing import Any

from vqa_pipeline.console import InputError
from vqa_pipeline.hashes import hash_file
from vqa_pipeline.params import read_yaml

PACKAGE = Path(__file__).resolve().parent
IS_WHEEL = (PACKAGE / "project" / "dvc.yaml").is_file()
PROJECT = PACKAGE / "project" if IS_WHEEL else PACKAGE.parent  # holds dvc.yaml and the presets
STAGES_PACKAGE, CODE = "vqa_pipeline.stages", ("stages/", "vqa_pipeline/")


def stamp_of_code(stage: str) -> str:
    return f"data/sources/{stage}_code.json"


def outputs_of(stage: dict[str, Any]) -> list[str]:
    entries = [entry for kind in ("outs", "metrics", "plots") for entry in stage.get(kind, ())]
    return [entry if isinstance(entry, str) else next(iter(entry)) for entry in entries]


def workspace_pipeline() -> dict[str, Any]:
    pipeline = read_yaml(PROJECT / "dvc.yaml")
    for name, stage in pipeline["stages"].items():
        stage["cmd"] = f"python -m {STAGES_PACKAGE}.{name}"
        if any(dep.startswith(CODE) for dep in stage.get("deps", ())):
            data = [dep for dep in stage["deps"] if not dep.startswith(CODE)]
            stage["deps"] = [*data, stamp_of_code(name)]
    return pipeline


def hashes_of_code() -> dict[str, dict[str, str]]:
    """For each stage, the hash of each installed file that it would depend on in a checkout."""
    stages = PACKAGE / "stages" if IS_WHEEL else PROJECT / "stages"
    homes = {"stages": stages, "vqa_pipeline": PACKAGE}

    def hashes(deps: list[str]) -> dict[str, str]:
        parts = {dep: dep.split("/", 1) for dep in deps if dep.startswith(CODE)}
        return {dep: hash_file(homes[top] / rest) for dep, (top, rest) in parts.items()}

    pipeline = read_yaml(PROJECT / "dvc.yaml")
    return {name: hashes(stage.get("deps", [])) for name, stage in pipeline["stages"].items()}


def require_current_pipeline() -> None:
    """A user may add stages, and dependencies to ours, but none of ours may be missing."""
    theirs = read_yaml(Path("dvc.yaml"))["stages"]
    for name, stage in workspace_pipeline()["stages"].items():
        kinds = ("deps", "params", "outs")
        needed = [(kind, entry) for kind in kinds for entry in stage.get(kind, ())]
        if any(entry not in theirs.get(name, {}).get(kind, ()) for kind, entry in needed):
            raise InputError(
                f"the stage {name} in dvc.yaml is not that of the installed release; "
                "run `vqa init --update .`"
            )
