"""With the real DVC: running some stages alone, and users' files among the outputs."""

import pytest

from tests.conftest import needs_detectron2
from tests.imports import PROJECT
from tests.test_reruns import MODEL
from tests.workspaces import assert_intact, plant_files
from vqa_pipeline.params import read_yaml

STAGES = list(read_yaml(PROJECT / "dvc.yaml")["stages"])[1:]


@pytest.fixture
def workspace(tiny_demo, tmp_path):
    return tiny_demo.copy(tmp_path / "copy")


@pytest.mark.parametrize("option", ["--single-item", "--downstream"])
def test_every_stage_stops_when_an_earlier_one_is_out_of_date(workspace, option):
    workspace.set({"dataset.scenes.seed": 1})
    for stage in reversed(STAGES):
        message = workspace.error("dvc", "repro", "--force", option, stage)
        assert "prepare is out of date" in message
        assert f"Run `dvc repro {stage}`" in message


def test_every_stage_alone_gives_what_the_whole_run_gave_and_spares_the_users_files(workspace):
    planted = plant_files(workspace)
    before = workspace.outputs()
    for stage in ("sources", *STAGES):
        workspace.repro("--force", "--single-item", stage)
    assert workspace.outputs() == before
    assert_intact(planted)


def test_no_documented_command_deletes_the_users_files_or_reruns_a_stage_for_them(workspace):
    planted = plant_files(workspace)
    assert workspace.repro().stages == set()
    for command in (
        "dvc exp run --name shorter -S train.epochs=1",
        "dvc exp run --name blind -S features.source=none",
        "git checkout .",
        "dvc checkout --force",
        "dvc exp apply shorter",
        f"dvc remote add --default shared {workspace.folder}-remote",
        "dvc push",
        "dvc pull --force",
        "vqa clean --yes",
        "dvc repro --force --downstream extract_features",
        "vqa preset demo -S dataset.scenes.train=2 -S dataset.scenes.val=1 -S dataset.scenes.test=0"
        " -S dataset.scenes.boxed=1",
        "dvc repro prepare",
    ):
        workspace.run(*command.split())
        assert_intact(planted)
    assert len(list((workspace / "data/scenes/train").glob("*.png"))) == 2


def test_other_features_are_never_recorded_as_those_that_the_parameters_name(workspace):
    workspace.set({"features.source": "none"})
    for stage in ("train", "extract_features"):
        assert "changed, so" in workspace.error("dvc", "repro", "-f", "--downstream", stage)
    workspace.repro()
    assert workspace.scores()["features"] == "none"


def test_an_edit_to_a_model_is_seen_and_one_to_earlier_code_stops_training_alone(workspace):
    workspace.replace("vqa_pipeline/models/cross_memory.py", "1e-6", "1e-2")
    assert "vqa_pipeline/models" in workspace.run("dvc", "status", "train").stdout
    assert workspace.repro("--single-item", "train").stages == {"train"}
    workspace.replace("vqa_pipeline/models/cross_memory.py", "1e-2", "1e-3")
    assert "train is out of date" in workspace.error("dvc", "repro", "--single-item", "evaluate")
    assert workspace.repro("--downstream", "train").stages == MODEL
    workspace.replace("vqa_pipeline/text/vectors.py", "import ", "import  ")
    assert "vqa_pipeline/text changed" in workspace.error("dvc", "repro", "--downstream", "train")


def test_outputs_of_another_revision_stop_a_stage_unless_their_maker_is_frozen(workspace):
    workspace.set({"vocab.width": 8})
    workspace.repro("encode_questions")
    workspace.run("git", "checkout", ".")  # with no `dvc checkout`
    message = workspace.error("dvc", "repro", "--single-item", "train")
    assert "data/vocab/vectors.safetensors changed" in message
    workspace.run("dvc", "freeze", "build_vocab")
    assert workspace.repro("--single-item", "train").stages == {"train"}


@needs_detectron2
def test_region_features_are_trained_on_where_there_is_no_detectron2(workspace, tmp_path):
    workspace.set({"features.source": "regions"})
    workspace.repro("extract_features")
    workspace.set({"train.seed": 1})
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['detectron2'] = None")
    assert workspace.repro("-s", "train", PYTHONPATH=str(tmp_path)).stages == {"train"}
