"""vqa init"""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vqa_pipeline.console import InputError
from vqa_pipeline.installed import CODE, PIPELINES, PROJECT, outputs_of, workspace_pipeline
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.placeholders import write_placeholders
from vqa_pipeline.presets import compose, write_params

COPIED = (".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
WRITTEN = (
    "dvc.yaml",
    "params.yaml",
    *COPIED,
    "captioning",
    "data",
    "metrics",
    ".vqa",
)  # now, or by the stages


def init_workspace(folder: Path, preset: str, assignments: Sequence[str]) -> None:
    params = compose(preset, assignments)
    if taken := [name for name in WRITTEN if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already; choose an empty folder")
    if not shutil.which("git"):
        raise InputError("DVC needs git, which is not installed")
    (folder / ".dvc").mkdir(parents=True, exist_ok=True)
    for name in COPIED:
        shutil.copyfile(PROJECT / name, folder / name)
    write_params(folder / PARAMS, params)
    _write_pipelines(folder)
    if subprocess.run(["git", "init", "--quiet"], cwd=folder).returncode:
        raise InputError(f"`git init` failed in {folder}; its message is above")
    print(f"{folder} is a workspace with the {preset} preset. In it, run:")
    print("  dvc repro    # or, for captions: dvc repro captioning/dvc.yaml")
    print('  git add . && git commit -m "Baseline"')


def update_workspace(folder: Path) -> None:
    """Give a workspace this release's stages, and the parameters that it has added."""
    if not (folder / "dvc.yaml").exists():
        raise InputError(f"{folder} is not a workspace: it has no dvc.yaml")
    params, base = (
        read_yaml(file, True) for file in (folder / PARAMS, PROJECT / "presets/base.yaml")
    )
    if added := list(_add_missing(params, base)):
        write_params(folder / PARAMS, params)
        print(f"{folder / PARAMS} has gained {', '.join(added)}")
    deps = read_yaml(folder / "dvc.yaml").get("stages", {}).get("train", {}).get("deps", ())
    if any(dep.startswith(CODE) for dep in deps):
        print(f"{folder} is a checkout, so git keeps its stages up to date")
    else:
        _write_pipelines(folder)
        print(f"{folder} has the installed release's stages")


def _add_missing(params: dict[str, Any], base: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in base.items():
        if key not in params:
            params[key] = value
            yield f"{prefix}{key}"
        elif isinstance(value, dict) and isinstance(params[key], dict):
            yield from _add_missing(params[key], value, f"{prefix}{key}.")


def _write_pipelines(folder: Path) -> None:
    """Our stages are replaced, and the user's own stages and dependencies are kept."""
    ours = {file: workspace_pipeline(file) for file in PIPELINES}
    theirs = {f: read_yaml(folder / f, True) if (folder / f).exists() else ours[f] for f in ours}
    made_by_us = ["data/descriptions", "data/to_describe"]  # of which a parameter chooses one
    for file, pipeline in theirs.items():
        stages = pipeline.setdefault("stages", {})
        made_by_us += [
            out for name in ours[file]["stages"] for out in outputs_of(stages.get(name, {}))
        ]
    for file, pipeline in theirs.items():
        for name, stage in ours[file]["stages"].items():
            deps = pipeline["stages"].get(name, {}).get("deps", ())
            added = [dep for dep in deps if not any(map(Path(dep).is_relative_to, made_by_us))]
            merged = {"deps": list(dict.fromkeys([*stage.get("deps", ()), *added]))}
            pipeline["stages"][name] = stage | (merged if added else {})
        write_params(folder / file, pipeline)
    write_placeholders(folder / "captioning")
