"""Running part of the pipeline for a command that needs its output."""

import subprocess
import sys

from vqa_pipeline.console import InputError


def reproduce(stage: str) -> None:
    # On stderr, so that the command's own output can be piped.
    if subprocess.run([sys.executable, "-m", "dvc", "repro", stage], stdout=sys.stderr).returncode:
        raise InputError(f"`dvc repro {stage}` failed; its message is above")
