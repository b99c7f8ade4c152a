"""Running DVC for a command that needs it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.params import leaves, parse_yaml, read_yaml


def require_workspace() -> None:
    if not Path("dvc.yaml").exists():
        raise InputError("there is no dvc.yaml here; run this in a workspace, or `vqa init` one")


def run_dvc(*arguments: str) -> None:
    require_workspace()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", *arguments]
    # On stderr, so that the command's own output can be piped.
    if subprocess.run(command, stdout=sys.stderr, env=os.environ | {"PATH": path}).returncode:
        raise InputError(f"`dvc {' '.join(arguments)}` failed; its message is above")


def read_at(revision: str, name: str) -> bytes:
    """A file of a git revision, of an experiment, or of the `workspace`."""
    import dvc.api
    from dvc.exceptions import DvcException

    require_workspace()
    try:
        if revision == "workspace":
            return Path(name).read_bytes()
        return dvc.api.read(name, rev=revision, mode="rb")
    except (DvcException, OSError) as error:
        raise InputError(
            f"{name} of {revision} cannot be read ({error}). `dvc exp show` lists the revisions, "
            "and `dvc fetch` gets their outputs from a remote"
        ) from None


def recorded_stages(revision: str) -> dict[str, Any]:
    """What dvc.lock says that a revision's scores were made from. All of it must fit together."""

    def recorded(lock: str) -> dict[str, Any]:
        return parse_yaml(read_at(revision, lock), f"{lock} of {revision}")["stages"]

    params = dict(
        leaves(parse_yaml(read_at(revision, "params.yaml"), f"params.yaml of {revision}"))
    )
    ours = set(read_yaml(PROJECT / "dvc.yaml")["stages"]) - {"report"}
    lock = recorded("dvc.lock")
    if params.get("model.descriptions") == "captions":
        ours |= {"caption_prepare", "caption_features", "caption_train", "caption_describe"}
        lock |= recorded("captioning/dvc.lock")
    stages = {name: stage for name, stage in lock.items() if name in ours}
    made = {out["path"]: out["md5"] for stage in stages.values() for out in stage.get("outs", ())}
    for name, stage in stages.items():
        used = leaves(stage.get("params", {}).get("params.yaml", {}))
        stale = [key for key, value in used if params.get(key) != value]
        stale += [
            d["path"] for d in stage.get("deps", ()) if made.get(d["path"], d["md5"]) != d["md5"]
        ]
        if stale:
            raise InputError(
                f"the scores of {revision} are out of date: {stale[0]} changed after {name} ran. "
                "Run `dvc repro` there"
            )
    return stages
