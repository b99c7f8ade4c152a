"""A workspace that release 0.3.0 made, upgraded as the changelog says."""

import shutil
import subprocess

import pytest

from tests.conftest import needs_detectron2
from tests.imports import PROJECT
from tests.test_captioning import PIPELINE, SMALL
from tests.workspaces import Workspace, assert_intact, plant_files
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.presets import write_params
from vqa_pipeline.runtime.device import cpu_has_bfloat16

RELEASE = "e770114"
WEIGHTS = ("data/detector", "data/model", "data/captioning/model")


@pytest.fixture
def old_release(tmp_path):
    """Laid out as its wheel is."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    (source := tmp_path / "source").mkdir()
    subprocess.run(["tar", "x"], cwd=source, input=archive.stdout, check=True)
    (site := tmp_path / "site").mkdir()
    shutil.move(source / "vqa_pipeline", site)
    shutil.move(source / "stages", site / "vqa_pipeline")
    shutil.move(source, site / "vqa_pipeline/project")
    return {"PYTHONPATH": str(site)}


@needs_detectron2
def test_an_upgrade_extracts_nothing_trains_no_detector_and_changes_no_weight(
    old_release, tmp_path
):
    changes = [f"--set={key}={value}" for key, value in SMALL.items()]
    if not cpu_has_bfloat16():  # that release did not heed ONEDNN_MAX_CPU_ISA
        sections = ("features", "train", "captioner.picture", "captioner.train")
        changes += [f"--set={section}.precision=float32" for section in sections]
    old_vqa = ("python", "-c", "from vqa_pipeline.cli import main; main()")
    Workspace(tmp_path).run(*old_vqa, "init", "study", *changes, **old_release)
    workspace, captioner = Workspace(tmp_path / "study"), f"{PIPELINE}:caption_train"
    workspace.repro("evaluate", captioner, **old_release)
    workspace.start_git()
    workspace.run("dvc", "checkout", "--allow-missing")  # which brings the old placeholders
    pipeline = read_yaml(workspace / "dvc.yaml")
    pipeline["stages"]["train"]["outs"] = [{"data/model": {"push": False}}]
    write_params(workspace / "dvc.yaml", pipeline)

    def weights():
        return [hash_file(workspace / folder / "weights.safetensors") for folder in WEIGHTS]

    before, scores, planted = weights(), workspace.scores(), plant_files(workspace)
    workspace.run("vqa", "init", "--update", ".")
    for run in (workspace.repro(), workspace.repro(PIPELINE)):
        assert (run.extracted, "Training a detector" in run.output) == (0, False)
        assert run.stages & {"train", "caption_train"}
    assert weights() == before
    assert scores.items() <= workspace.scores().items()
    outs = read_yaml(workspace / "dvc.yaml")["stages"]["train"]["outs"]
    assert {"data/model/model.json": {"push": False}} in outs
    workspace.run("dvc", "checkout")
    assert_intact(planted)
