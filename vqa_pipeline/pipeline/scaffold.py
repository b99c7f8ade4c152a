"""Making a workspace of the installed package, and bringing one up to date: `vqa init`."""

import hashlib
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vqa_pipeline.datasets.settings import Columns
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import NOT_RUN, is_written, write_bytes
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import compose, write_params
from vqa_pipeline.pipeline.stages import CODE, PIPELINES, missing_from, path_of, workspace_pipeline
from vqa_pipeline.pipeline.upgrade import keep_persisting, split_folder_outputs, upgrade_kept_work

COPIED = (".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore", "data/README.md")
# Now, or by the stages.
WRITTEN = ("dvc.yaml", "params.yaml", *COPIED, "captioning", "data", "metrics", ".vqa")


def init_workspace(folder: Path, preset: str, assignments: Sequence[str]) -> None:
    params = compose(preset, assignments)
    if taken := [name for name in WRITTEN if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already; choose an empty folder")
    if not shutil.which("git"):
        raise InputError("DVC needs git, which is not installed")
    for name in COPIED:
        write_bytes(folder / name, (PROJECT / name).read_bytes())
    write_params(folder / PARAMS, params)
    _write_pipelines(folder)
    write_placeholders(folder)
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
    write_placeholders(folder)
    _add_missing_lines(folder / ".dvcignore")
    with chdir(folder):
        upgrade_kept_work()


def _add_missing(params: dict[str, Any], base: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in base.items():
        if key not in params:
            params[key] = value
            yield f"{prefix}{key}"
        elif isinstance(value, dict) and isinstance(params[key], dict):
            yield from _add_missing(params[key], value, f"{prefix}{key}.")


def _add_missing_lines(file: Path) -> None:
    theirs = file.read_bytes().splitlines() if file.exists() else []
    if new := [ln for ln in (PROJECT / file.name).read_bytes().splitlines() if ln not in theirs]:
        write_bytes(file, b"\n".join([*theirs, *new, b""]))


def _write_pipelines(folder: Path) -> None:
    """Our stages gain what they lack. All that the user has added or edited is kept."""
    for file in PIPELINES:
        ours = workspace_pipeline(file)
        pipeline = read_yaml(folder / file, True) if (folder / file).exists() else ours
        split_folder_outputs(pipeline.setdefault("stages", {}), ours["stages"])
        for name, stage in ours["stages"].items():
            theirs = pipeline["stages"].setdefault(name, stage)
            for kind, entries in missing_from(theirs, stage).items():
                theirs.setdefault(kind, []).extend(entries)
            keep_persisting(theirs, stage)
            # DVC runs stages in the order of these.
            order = {dep: place for place, dep in enumerate(stage.get("deps", ()))}
            theirs.get("deps", []).sort(key=lambda dep, order=order: order.get(dep, len(order)))
        write_params(folder / file, pipeline)


def write_placeholders(folder: Path) -> None:
    """`dvc pull`, `checkout` and `exp apply` fail if any output has no recorded hash.

    So until the caption pipeline has run, its dvc.lock has one small file in the place of each,
    which the `sources` stage gets cached.
    """
    lock, md5 = folder / "captioning/dvc.lock", hashlib.md5(NOT_RUN, usedforsecurity=False)
    recorded = {"hash": "md5", "md5": md5.hexdigest(), "size": len(NOT_RUN)}
    stages = read_yaml(lock)["stages"] if lock.exists() else {}
    for name, stage in read_yaml(lock.with_name("dvc.yaml"))["stages"].items():
        before = stages.get(name, {}).get("outs", [])
        outs = list(map(path_of, stage.get("outs", ())))
        if all(out["md5"] == recorded["md5"] for out in before):
            stages[name] = {"cmd": stage["cmd"], "outs": [{"path": out} | recorded for out in outs]}
        for path in (folder / parent for out in outs for parent in Path(out).parents[:-1]):
            if path.is_file() and not is_written(path):  # an older release's, for a whole folder
                path.unlink()
    if not lock.exists() or stages != read_yaml(lock)["stages"]:
        YAML().dump({"schema": "2.0", "stages": stages}, lock)
    # `dvc metrics diff` and `dvc plots diff` would complain of their absence.
    for name, content in {"scores.json": "{}\n", "training.csv": "epoch,val_perplexity\n"}.items():
        if not lock.with_name(name).exists():
            lock.with_name(name).write_text(content)
