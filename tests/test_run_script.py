"""./run, with a stand-in for micromamba that notes its calls."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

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


@pytest.mark.parametrize(("status", "override"), [(9, "12.9 "), (0, " ")])
def test_the_solver_is_told_of_cuda_unless_a_driver_answers(run, status, override):
    Path("nvidia-smi").write_text(f"#!/bin/sh\nexit {status}\n")
    Path("nvidia-smi").chmod(0o755)
    assert run(VQA_DEVICE="cuda").returncode == 0
    assert calls()[0].startswith(f"{override}create")


def test_commands_see_the_environment_as_the_active_one(run, tmp_path):
    printed = run("printenv", "CONDA_PREFIX", CONDA_PREFIX="/another").stdout
    assert printed == f"{tmp_path}/.environment/cpu\n"


def test_the_manuals_slurm_job_gives_srun_its_cores():
    (script,) = re.findall(
        r"```sh\n(#!/bin/bash.*?)```", (PROJECT / "docs/scale.md").read_text(), re.S
    )
    job = {"SLURM_CPUS_PER_TASK": "16", "SLURM_NNODES": "2", "SLURM_GPUS_ON_NODE": "4"}
    script = script.replace("./run dvc repro", "printenv VQA_LAUNCHER")
    done = subprocess.run(
        ["bash", "-c", script], env=os.environ | job, capture_output=True, text=True
    )
    words = shlex.split(done.stdout)
    assert words[0] == "srun"
    assert "--cpus-per-task=16" in words[: words.index("torchrun")]


def test_the_torch_that_conda_may_install_is_one_that_the_package_allows():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    (allowed,) = (
        r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "torch"
    )
    conda = SpecifierSet(re.search("pytorch (.*)", (PROJECT / "environment.yml").read_text())[1])
    releases = [f"2.{minor}.0" for minor in range(99)]
    assert "2.12.0" in conda  # the only one that detectron2's CUDA build takes
    assert set(conda.filter(releases)) <= set(allowed.filter(releases))
    assert releases[-1] not in allowed
