"""vqa init"""

import hashlib
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vqa_pipeline.datasets.settings import Columns
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import compose, write_params
from vqa_pipeline.pipeline.stages import CODE, PIPELINES, missing_from, workspace_pipeline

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
    base["dataset"]["columns"]["several_answers"] = Columns.model_fields["several_answers"].default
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
    """Our stages gain what they lack. All that the user has added or edited is kept."""
    for file in PIPELINES:
        ours = workspace_pipeline(file)
        pipeline = read_yaml(folder / file, True) if (folder / file).exists() else ours
        for name, stage in ours["stages"].items():
            theirs = pipeline.setdefault("stages", {}).setdefault(name, stage)
            for kind, entries in missing_from(theirs, stage).items():
                theirs.setdefault(kind, []).extend(entries)
            # DVC runs stages in the order of these.
            order = {dep: place for place, dep in enumerate(stage.get("deps", ()))}
            theirs.get("deps", []).sort(key=lambda dep, order=order: order.get(dep, len(order)))
        write_params(folder / file, pipeline)
    write_placeholders(folder / "captioning")


NOT_RUN = b"`dvc repro captioning/dvc.yaml` makes this.\n"
# `dvc metrics diff` and `dvc plots diff` would complain of their absence.
NO_SCORES = {"scores.json": "{}\n", "training.csv": "epoch,val_perplexity\n"}


def write_placeholders(captioning: Path) -> None:
    """Those that the pipeline's folder lacks."""
    if not (captioning / "dvc.lock").exists():
        md5 = hashlib.md5(NOT_RUN, usedforsecurity=False).hexdigest()
        recorded = {"hash": "md5", "md5": md5, "size": len(NOT_RUN)}
        stages = {
            name: {"cmd": stage["cmd"], "outs": [{"path": out} | recorded for out in stage["outs"]]}
            for name, stage in read_yaml(captioning / "dvc.yaml")["stages"].items()
        }
        YAML().dump({"schema": "2.0", "stages": stages}, captioning / "dvc.lock")
    for name, content in NO_SCORES.items():
        if not (captioning / name).exists():
            (captioning / name).write_text(content)
