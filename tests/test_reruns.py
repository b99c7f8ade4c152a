"""With the real DVC: a change re-runs exactly the stages that it can affect."""

import json

import pytest

from tests.conftest import needs_detectron2
from tests.workspaces import TINY, Workspace

TEXT = {"build_vocab", "encode_questions", "build_answers"}
STORES = {"extract_features", "extract_tokens"}
MODEL = {"train", "evaluate", "report"}
PICTURES = 18


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("demo") / "demo", "demo", TINY)
    run = workspace.repro()
    assert run.stages == {"prepare", "detector"} | STORES | TEXT | MODEL
    assert run.extracted == PICTURES
    workspace.commit()
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def test_nothing_runs_twice_and_git_stays_clean(workspace):
    assert workspace.repro().stages == set()
    assert workspace.run("git", "status", "--porcelain").stdout == ""


def test_a_second_workspace_gives_the_same_lock_with_other_loader_workers(finished, tmp_path):
    second = Workspace.create(tmp_path / "second", "demo", TINY)
    second.repro(VQA_WORKERS="1")
    assert (second / "dvc.lock").read_text() == (finished / "dvc.lock").read_text()


@pytest.mark.parametrize(
    ("change", "stages", "extracted"),
    [
        ({"dataset.scenes.train": 13}, {"prepare"} | STORES | TEXT | MODEL, 1),
        ({"dataset.root": "unused"}, {"prepare"}, 0),
        pytest.param(
            {"detector.training.seed": 1},
            {"detector", "extract_features"} | MODEL,
            PICTURES,
            marks=needs_detectron2,
        ),
        pytest.param(
            {"features.min_regions": 4},
            {"extract_features"} | MODEL,
            PICTURES,
            marks=needs_detectron2,
        ),
        pytest.param({"features.grid.cells": 2}, {"extract_features"}, 0, marks=needs_detectron2),
        ({"vocab.width": 8}, {"build_vocab"} | MODEL, 0),
        ({"questions.max_tokens": 4}, {"encode_questions"} | MODEL, 0),
        ({"answers.min_count": 5}, {"build_answers"} | MODEL, 0),
        ({"model.levels": "last"}, MODEL, 0),
        ({"train.seed": 1}, MODEL, 0),
        ({"evaluate.rule": 2016}, {"evaluate", "report"}, 0),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_parameter_reruns_what_it_can_affect(workspace, change, stages, extracted):
    workspace.set(change)
    run = workspace.repro()
    assert (run.stages, run.extracted) == (stages, extracted)


@pytest.mark.parametrize(
    ("files", "stages"),
    [
        (["stages/sources.py", "stages/images.py", "cli/app.py", "pipeline/presets.py"], set()),
        (["extractors/faster_rcnn/training.py"], {"detector"} | STORES),
        (["features/record.py"], {"detector"} | STORES | MODEL),
        (["stages/encode_questions.py", "training/loop.py"], {"encode_questions", "train"}),
        (["stages/evaluate.py", "reports/templates/style.css"], {"evaluate", "report"}),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_comment_reruns_the_stages_of_its_layer_and_no_frozen_work(workspace, files, stages):
    for file in files:
        with (workspace / ("" if "stages/" in file else "vqa_pipeline") / file).open("a") as source:
            source.write("# edited\n")
    run = workspace.repro()
    assert (run.stages, run.extracted) == (stages, 0)
    assert "Training a detector" not in run.output


def test_code_that_changes_no_value_extracts_nothing_and_trains_no_detector(workspace):
    code = workspace / "vqa_pipeline/extractors"
    (code / "precision.py").rename(code / "agreement.py")
    workspace.replace("vqa_pipeline/extractors/extract.py", "s.precision ", "s.agreement ")
    run = workspace.repro()
    assert (run.stages, run.extracted) == ({"detector"} | STORES, 0)
    assert "of the pictures that were kept are checked" in run.output
    assert "Training a detector" not in run.output


@needs_detectron2
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("training.py", "decay=1e-4", "decay=1e-2"),
        (
            "untrained.py",
            '"INPUT.FORMAT"',
            '"MODEL.ROI_HEADS.NMS_THRESH_TEST": 0.1, "INPUT.FORMAT"',
        ),
    ],
)
def test_other_training_code_trains_another_detector(workspace, file, old, new):
    workspace.replace(f"vqa_pipeline/extractors/faster_rcnn/{file}", old, new)
    assert "Training a detector" in workspace.repro("detector").output


def test_other_training_code_gives_another_model_and_extracts_nothing(workspace):
    workspace.replace("vqa_pipeline/training/trainer.py", "1e-9", "1e-2")
    assert workspace.repro().stages == MODEL


def test_other_questions_extract_nothing(workspace):
    workspace.replace("vqa_pipeline/datasets/scenes/questions.py", "shapes are there", "things")
    run = workspace.repro()
    assert run.stages >= {"prepare", "build_vocab", "encode_questions"} | MODEL
    assert (run.extracted, "Training a detector" in run.output) == (0, False)


@needs_detectron2
def test_other_selection_code_never_reuses_features(workspace):
    workspace.replace(
        "vqa_pipeline/extractors/faster_rcnn/selection.py",
        "max(confident, min_regions)",
        "max(confident, 5)",
    )
    run = workspace.repro()
    assert (run.stages, run.extracted) == ({"detector"} | STORES | MODEL, PICTURES)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("sed -i.bak 's/rule: 2021/rule: 2016/' params.yaml", "evaluate.rule"),
        ("echo >> vqa_pipeline/evaluation/accuracy.py", "vqa_pipeline/evaluation/accuracy.py"),
    ],
)
def test_an_edit_during_a_stage_is_not_filed_with_its_old_result(workspace, edit, named):
    line = "    answerer, store = "
    workspace.replace("stages/evaluate.py", line, f'    __import__("os").system("{edit}")\n{line}')
    assert f"{named} changed while evaluate ran" in workspace.error()


def test_going_back_to_earlier_parameters_runs_nothing(workspace):
    before = workspace.scores()
    workspace.set({"train.epochs": 1})
    workspace.repro()
    workspace.set({"train.epochs": TINY["train.epochs"]})
    assert workspace.repro().stages == set()
    assert workspace.scores() == before


def test_comparing_runs_as_the_readme_shows(workspace):
    before = workspace.scores()["overall"]
    output = workspace.run("dvc", "exp", "run", "--temp", "-S", "model.levels=last").stdout
    assert "Running stage 'train'" in output
    assert "Extracting" not in output
    assert workspace.run("git", "status", "--porcelain").stdout == ""

    workspace.run("dvc", "exp", "run", "-S", "train.epochs=9")
    after = workspace.scores()["overall"]
    diff = json.loads(workspace.run("dvc", "metrics", "diff", "--json").stdout)
    overall = diff["metrics/accuracy.json"]["overall"]
    assert (overall["old"], overall["new"]) == (before, after)

    table = workspace.run("dvc", "exp", "show", "--only-changed", "--md").stdout
    assert all(text in table for text in ("model.levels", "last", "train.epochs", str(after)))

    workspace.run("dvc", "plots", "diff")
    page = (workspace / "dvc_plots/index.html").read_text()
    assert all(text in page for text in ("val_accuracy", "Training loss", "how many", "HEAD"))


def test_vqa_score_agrees_with_evaluate(workspace):
    files = ("data/scenes/val_annotations.json", "data/results/val.json")
    printed = json.loads(workspace.run("vqa", "score", *files, "--json").stdout)
    for name in ("split", "metric", "questions", "overall", "by_answer_type"):
        assert printed[name] == workspace.scores()[name]
    curve = (workspace / "metrics/training.csv").read_text().splitlines()
    assert float(curve[-1].split(",")[-1]) == printed["overall"]


def test_a_mistyped_parameter_stops_the_run_before_any_work(workspace):
    workspace.set({"detector.training.seed": 1})
    workspace.replace("params.yaml", "  epochs:", "  epohcs:")
    assert "train.epohcs is not a parameter (did you mean train.epochs?)" in workspace.error()
    assert (workspace / "data/detector/detector.json").exists()


def test_training_on_val_gives_a_result_file_and_no_score(workspace):
    workspace.set({"train.splits": ["train", "val"]})
    assert "evaluate.split is val, which train.splits includes" in workspace.error()
    workspace.set({"evaluate.split": None})
    workspace.repro()
    assert workspace.scores() == {}
    assert workspace.json("data/results/val.json") == []
    assert len(workspace.json("data/results/test.json")) > 0


def test_vqa_clean_asks_and_then_extraction_starts_afresh(workspace):
    workspace.run("sh", "-c", "echo n | vqa clean", fails=True)
    assert (workspace / "data/features/store.json").exists()
    workspace.run("sh", "-c", "echo y | vqa clean")
    assert workspace.repro().extracted == PICTURES


def test_a_damaged_shard_is_mended_as_its_error_says(workspace):
    workspace.run("dvc", "checkout", "--relink")  # copying the workspace undid its hard links
    (shard,) = (workspace / "data/features/shards").iterdir()
    shard.chmod(0o644)
    with shard.open("r+b") as file:
        file.write(b"damage")
    shard.chmod(0o444)
    before = workspace.scores()
    assert "`vqa clean --damaged`" in workspace.error("python", "-m", "stages.evaluate")
    workspace.run("vqa", "clean", "--damaged", "--yes")
    workspace.repro()
    workspace.run("python", "-m", "stages.evaluate")
    assert workspace.scores() == before


def test_without_detectron2_the_demo_uses_grid_features_and_says_so(workspace, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['detectron2'] = None")
    run = workspace.repro(PYTHONPATH=str(tmp_path))
    assert "detectron2 is not installed, so the features are: grid" in run.output
    assert workspace.scores()["features"] == "grid"

    workspace.set({"features.source": "regions"})
    failed = workspace.run("dvc", "repro", fails=True, PYTHONPATH=str(tmp_path))
    assert "error: region features need detectron2" in failed.stderr
