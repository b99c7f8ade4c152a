"""vqa init"""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from vqa_pipeline.console import InputError
from vqa_pipeline.installed import CODE, PROJECT, outputs_of, workspace_pipeline
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.presets import compose, write_params

COPIED = (".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
WRITTEN = ("dvc.yaml", "params.yaml", *COPIED, "data", "metrics", ".vqa")  # now, or by the stages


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
    write_params(folder / "dvc.yaml", workspace_pipeline())
    if subprocess.run(["git", "init", "--quiet"], cwd=folder).returncode:
        raise InputError(f"`git init` failed in {folder}; its message is above")
    print(f"{folder} is a workspace with the {preset} preset. In it, run:")
    print('  dvc repro\n  git add . && git commit -m "Baseline"')


def update_workspace(folder: Path) -> None:
    """Replace our stages with this release's, and keep the user's own stages and dependencies."""
    if not (folder / "dvc.yaml").exists():
        raise InputError(f"{folder} is not a workspace: it has no dvc.yaml")
    pipeline = read_yaml(folder / "dvc.yaml", keep_comments=True)
    stages = pipeline.setdefault("stages", {})
    if any(dep.startswith(CODE) for dep in stages.get("train", {}).get("deps", ())):
        raise InputError(f"{folder} is a checkout, so git keeps its dvc.yaml up to date")
    ours = workspace_pipeline()["stages"]
    made_by_us = [out for name in ours for out in outputs_of(stages.get(name, {}))]
    for name, stage in ours.items():
        deps = stages.get(name, {}).get("deps", ())
        added = [dep for dep in deps if not any(map(Path(dep).is_relative_to, made_by_us))]
        stages[name] = stage | (
            {"deps": list(dict.fromkeys([*stage.get("deps", ()), *added]))} if added else {}
        )
    write_params(folder / "dvc.yaml", pipeline)
    print(f"{folder / 'dvc.yaml'} has the installed release's stages")
