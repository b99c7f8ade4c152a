"""Running DVC for a command that needs it."""

import os
import subprocess
import sys
from pathlib import Path

from vqa_pipeline.console import InputError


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
