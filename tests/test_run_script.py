"""./run, with a stand-in for micromamba that notes its calls."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.imports import PROJECT

MICROMAMBA = """#!/bin/sh
echo "$CONDA_OVERRIDE_CUDA $*" >> calls
test ! -e offline && mkdir -p "$3/bin" && printf '#!/bin/sh\\necho "inside $*"\\n' > "$3/bin/python"
chmod +x "$3/bin/python"
"""


@pytest.fixture
def run(tmp_path):
    for name in ("run", "environment.yml", "pyproject.toml", "constraints.txt"):
        shutil.copy(PROJECT / name, name)
    Path("micromamba").write_text(MICROMAMBA)
    Path("micromamba").chmod(0o755)

    def run(*command, **variables):
        own = {"PATH": f"{tmp_path}:/usr/bin:/bin", "VQA_INSTALLER": "conda"}
        environment = os.environ | own | variables
        return subprocess.run(
            [sys.executable, "run", *command], env=environment, capture_output=True, text=True
        )

    return run


def calls():
    return Path("calls").read_text().splitlines()


def test_the_environment_is_made_once_and_again_when_its_files_change(run):
    assert run("python", "a b").stdout == "inside a b\n"
    assert run("sh", "-c", "exit 3").returncode == 3
    assert len(calls()) == 1
    assert "detectron2=*=cpu*" in calls()[0]
    Path("environment.yml").write_text("changed")
    run("true")
    assert len(calls()) == 2


def test_a_failed_set_up_is_tried_again_and_never_falls_back(run):
    Path("offline").touch()
    assert "error: set-up stopped" in run("true").stderr
    Path("offline").unlink()
    assert run("true").returncode == 0
    assert len(calls()) == 2


def test_cuda_builds_once_asked_for_serve_later_commands(run):
    assert run(VQA_DEVICE="cuda").returncode == 0
    run("true")
    (call,) = calls()
    assert "detectron2=*=cuda*" in call


def test_torch_imports_after_pyarrow_in_this_environment():
    subprocess.run([sys.executable, "-c", "import pyarrow; import torch"], check=True)
