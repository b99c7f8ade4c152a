"""What the two dvc.yaml files declare, in a checkout or in a workspace of the installed package.

There a stage cannot depend on folders that lie wherever pip put them, so their hashes go into its
stamp.
"""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.paths import IS_WHEEL, PACKAGE, PROJECT
from vqa_pipeline.params import PARAMS, leaves, read_yaml

STAGES_PACKAGE, CODE = "vqa_pipeline.stages", ("stages/", "vqa_pipeline/")
OUTPUT_KINDS = ("outs", "metrics", "plots")
# Each pipeline, with the folder in which its first stage leaves the stamps.
PIPELINES = {"dvc.yaml": "data/sources", "captioning/dvc.yaml": "data/captioning/sources"}


def pipeline_of(stage: str) -> str:
    return "captioning/dvc.yaml" if stage.startswith("caption_") else "dvc.yaml"


def stamp_file(stage: str) -> Path:
    return Path(PIPELINES[pipeline_of(stage)], f"{stage}.json")


def is_installed() -> bool:
    """Whether the running stage is the installed package's."""
    return sys.modules["__main__"].__package__ == STAGES_PACKAGE


@cache
def stages_in(file: str | Path) -> dict[str, Any]:
    return read_yaml(Path(file))["stages"]


def declared(stage: str) -> dict[str, Any]:
    return stages_in(pipeline_of(stage))[stage]


def deps_of(stage: dict[str, Any]) -> list[Path]:
    def value(key: re.Match[str]) -> str:
        return str(dict(leaves(read_yaml(PARAMS))).get(key[1]))

    return [Path(re.sub(r"\$\{(.*?)}", value, dep)) for dep in stage.get("deps", ())]


def outputs_of(stage: dict[str, Any]) -> list[str]:
    return [path_of(entry) for kind in OUTPUT_KINDS for entry in stage.get(kind, ())]


def path_of(output: str | dict[str, Any]) -> str:
    return output if isinstance(output, str) else next(iter(output))


def files_in(dep: Path) -> list[Path]:
    files = (file for file in (dep, *sorted(dep.rglob("[!.]*"))) if file.is_file())
    return [file for file in files if file.parent.name != "__pycache__"]


def hashes_of_code(stage: str) -> dict[str, list[str]]:
    """Of the installed files that a stage would depend on in a checkout."""
    homes = {"stages": (PACKAGE if IS_WHEEL else PROJECT) / "stages", "vqa_pipeline": PACKAGE}
    deps = stages_in(PROJECT / pipeline_of(stage))[stage]["deps"]
    parts = {dep: dep.split("/", 1) for dep in deps if dep.startswith(CODE)}
    return {
        dep: list(map(hash_file, files_in(homes[top] / rest))) for dep, (top, rest) in parts.items()
    }


def workspace_pipeline(file: str) -> dict[str, Any]:
    pipeline = read_yaml(PROJECT / file)
    first = next(iter(pipeline["stages"].values()))
    for name, stage in pipeline["stages"].items():
        stage["cmd"] = f"python -m {STAGES_PACKAGE}.{name}"
        if not stage.get("always_changed"):
            stage["deps"] = [dep for dep in stage["deps"] if not dep.startswith(CODE)]
            if (stamp := str(stamp_file(name))) not in stage["deps"]:
                stage["deps"].append(stamp)
                first["outs"].append({stamp: {"persist": True}})
    return pipeline


def missing_from(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, list[Any]]:
    """What a workspace's stage lacks of ours. An output counts whatever options it was given."""
    missing = {
        kind: [entry for entry in ours.get(kind, ()) if entry not in theirs.get(kind, ())]
        for kind in ("deps", "params")
    }
    for kind in OUTPUT_KINDS:
        missing[kind] = [e for e in ours.get(kind, ()) if path_of(e) not in outputs_of(theirs)]
    return {kind: entries for kind, entries in missing.items() if entries}


def require_installed_stages(file: str) -> None:
    """A user may add stages, and dependencies to ours, but none of ours may be missing."""
    theirs = read_yaml(Path(file))["stages"]
    for name, stage in workspace_pipeline(file)["stages"].items():
        if missing_from(theirs.get(name, {}), stage):
            raise InputError(
                f"the stage {name} in {file} is not that of the installed release; "
                "run `vqa init --update .`"
            )
