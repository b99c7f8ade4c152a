"""A user's own pictures and table, through the real DVC and the `vqa` command."""

import hashlib
import json
import shutil
from importlib.metadata import version
from random import Random

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from tests.test_real_data import SMALL_GRID, SMALL_MODEL
from tests.workspaces import TINY, Workspace
from vqa_pipeline.datasets.scenes.drawing import compose_scene, draw_png
from vqa_pipeline.features import FeatureStore


def add_pictures(workspace, seeds):
    (workspace / "inputs/images").mkdir(parents=True, exist_ok=True)
    table = workspace / "inputs/questions.csv"
    text = table.read_text() if table.exists() else "image,question,answer\n"
    for seed in seeds:
        scene = compose_scene(Random(seed))
        (workspace / f"inputs/images/scene {seed}.png").write_bytes(draw_png(scene, Random(seed)))
        text += f"scene {seed}.png,有几个形状\uff1f,{len(scene.shapes)}\n"
    table.write_text(text)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    changes = SMALL_MODEL | SMALL_GRID | {"train.epochs": 1, "dataset.holdout": 0.3}
    workspace = Workspace.create(tmp_path_factory.mktemp("own") / "own", "table-grid", changes)
    add_pictures(workspace, range(10))
    assert workspace.repro().extracted == 10
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def test_one_answer_means_exact_match_and_a_new_picture_is_extracted_alone(workspace):
    assert (workspace.scores()["metric"], workspace.scores()["questions"]) == ("exact match", 3)
    assert "形" in workspace.json("data/model/model.json")["words"]
    add_pictures(workspace, [10])
    assert workspace.repro().extracted == 1

    shutil.make_archive(str(workspace / "inputs/all"), "zip", workspace / "inputs", "images")
    shutil.rmtree(workspace / "inputs/images")
    workspace.set({"dataset.train.images": "all.zip"})
    assert workspace.repro().stages == {"prepare"}


def test_unreadable_pictures_are_all_listed_and_skipped_only_on_request(workspace):
    add_pictures(workspace, [10, 11, 12])
    held_out = workspace.json("data/results/val.json")[0]["question_id"] - 1
    for seed in (held_out, 11):
        (workspace / f"inputs/images/scene {seed}.png").write_text(f"broken {seed}")
    stderr = workspace.run("dvc", "repro", fails=True).stderr
    assert f"scene {held_out}.png: it is not a picture" in stderr
    assert "scene 11.png: it is not a picture" in stderr
    assert f"(questions: {held_out + 1} (val))" in stderr
    assert "error: 2 of 13 pictures cannot be used, which 2 questions are about" in stderr

    workspace.set({"features.unreadable": "skip"})
    assert workspace.repro().extracted == 2  # only the broken ones are tried again
    scores = workspace.scores()
    assert scores["skipped_pictures"] == 2
    assert scores["skipped_questions"] + scores["skipped_training_questions"] == 2
    assert len(workspace.json("data/results/val.json")) == scores["questions"] == 4


def test_vqa_extract_gives_a_picture_the_same_features_in_any_company(workspace, tmp_path):
    (tmp_path / "few/deep").mkdir(parents=True)
    shutil.copy(workspace / "inputs/images/scene 3.png", tmp_path / "few/deep/x.png")
    for name in (".hidden.png", "notes.txt"):
        (tmp_path / "few" / name).touch()
    shutil.rmtree(workspace / ".vqa")
    workspace.run("vqa", "extract", tmp_path / "few", tmp_path / "out")
    alone, together = FeatureStore(tmp_path / "out"), FeatureStore(workspace / "data/features")
    assert list(alone) == ["deep/x.png"]
    np.testing.assert_array_equal(alone["deep/x.png"].features, together["scene 3.png"].features)
    (workspace / "mine/shards").mkdir(parents=True)
    (workspace / "mine/shards/a.tar").touch()
    assert "will not be replaced" in workspace.error("vqa", "extract", tmp_path / "few", "mine")

    (tmp_path / "few/phone.HEIC").touch()
    (tmp_path / "few/gone.jpg").symlink_to("nowhere")
    assert "2 of 3 pictures" in workspace.error(
        "vqa", "extract", tmp_path / "few", tmp_path / "out"
    )


def test_no_stage_deletes_pictures_that_a_user_put_in_data(workspace):
    shutil.rmtree(workspace / "data/images")
    (workspace / "inputs/images").rename(workspace / "data/images")
    workspace.set({"dataset.train.images": "../data/images"})
    assert "is in a folder that the stages overwrite" in workspace.error()
    assert len(list((workspace / "data/images").glob("*.png"))) == 10


def test_a_table_with_no_training_rows_can_score_a_saved_model(workspace):
    shutil.copytree(workspace / "data/model", workspace / "inputs/model")
    rows = "image,question,split,answer,answer,answer,answer\nscene 1,Why?,test,A,A,A,B"
    (workspace / "inputs/questions.csv").write_text(rows)
    workspace.set({"dataset.columns.several_answers": "votes"})
    printed = workspace.run("vqa", "evaluate", "inputs/model", "--split", "all").stdout
    assert printed.startswith("VQA accuracy, answers as written, on the 1 questions of all")


def test_a_model_from_another_workspace_brings_its_extractor(workspace, tmp_path):
    demo = Workspace.create(tmp_path / "demo", "demo", TINY)
    demo.repro()
    shutil.copytree(demo / "data/model", saved := tmp_path / "saved")
    assert (
        demo.scores().items()
        <= json.loads(demo.run("vqa", "evaluate", saved, "--json").stdout).items()
    )
    elsewhere = json.loads(workspace.run("vqa", "evaluate", saved, "--json").stdout)
    assert (elsewhere["features"], elsewhere["questions"]) == (demo.scores()["features"], 3)

    workspace.set({"train.init_from": "data/model"})
    assert "a folder that the stages overwrite" in workspace.error()
    workspace.set({"train.init_from": saved, "train.freeze": ["encoder"], "vocab.width": 32})
    assert workspace.repro().extracted == 10 - 3  # those of val were extracted for the score
    cards = (place.json("data/model/model.json") for place in (demo, workspace))
    assert next(cards)["extractor"] == next(cards)["extractor"]
    old, new = (
        safetensors.numpy.load_file(p / "weights.safetensors")
        for p in (saved, workspace / "data/model")
    )
    unchanged = {name.split(".")[0] for name in old if np.array_equal(old[name], new[name])}
    changed = {name.split(".")[0] for name in old if not np.array_equal(old[name], new[name])}
    assert unchanged - changed == {"encoder"}


def test_a_val_split_that_repeats_the_training_data_is_not_called_validation(workspace):
    shutil.copy(workspace / "inputs/questions.csv", workspace / "inputs/again.csv")
    workspace.set({"dataset.val.questions": "again.csv"})
    assert "of val (trained on)" in workspace.repro().output
    assert workspace.scores()["questions_also_in_training"] == 10
    assert (workspace / "metrics/training.csv").read_text().endswith(",\n")
    assert "val (trained on)" in (workspace / "data/report.html").read_text()


def test_the_model_folder_records_how_it_was_made(finished):
    manifest = finished.json("data/model/model.json")
    made = manifest["provenance"]
    assert (made["device"], made["versions"]["torch"], manifest["train"]["seed"]) == (
        "cpu",
        version("torch"),
        0,
    )
    assert made["precision"] in ("float32", "bfloat16")
    assert len(made["inputs_sha256"]) == 8
    for name, digest in made["inputs_sha256"].items():
        assert hashlib.sha256((finished / name).read_bytes()).hexdigest() == digest


def test_training_goes_on_after_the_pictures_are_deleted(workspace):
    shutil.rmtree(workspace / "inputs/images")
    assert "inputs/images) does not exist" in workspace.error()
    workspace.set({"train.seed": 1})
    with (workspace / "vqa_pipeline/io/images.py").open("a") as source:
        source.write("EDITED = 1\n")
    run = workspace.repro("--downstream", "train")
    assert run.stages == {"train", "evaluate", "report"}
    assert "Some inputs are not here" in run.output
    workspace.replace("inputs/questions.csv", "scene 1.png,", "scene 1.png,new ")
    assert "questions changed" in workspace.error("dvc", "repro", "-f", "-s", "train")


def test_an_edited_picture_stops_a_stage_that_is_run_alone(workspace):
    shutil.copyfile(workspace / "inputs/images/scene 1.png", workspace / "inputs/other.png")
    Image.open(workspace / "inputs/other.png").rotate(90).save(
        workspace / "inputs/images/scene 1.png"
    )
    workspace.set({"train.seed": 1})
    assert "images is out of date" in workspace.error("dvc", "repro", "--downstream", "train")
