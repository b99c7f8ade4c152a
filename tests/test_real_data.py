"""Cut-down forms of the runs on real files."""

import json
import shutil

import numpy as np
import pytest

from tests.conftest import needs_detectron2
from tests.workspaces import Workspace
from vqa_pipeline.features import FeatureStore

SMALL_MODEL = {
    "model.width": 64,
    "model.heads": 4,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.feed_forward_width": 128,
    "model.lstm_width": 64,
    "model.pool_width": 64,
    "model.fused_width": 128,
    "model.question_slots": 4,
    "model.region_slots": 4,
}
SMALL_GRID = {
    "features.source": "grid",
    "features.grid.network": "resnet18.a1_in1k",
    "features.grid.size": 64,
    "features.grid.cells": 2,
}


def glove(reference):
    return {"vocab.vectors": reference / "data/glove/glove.6B.50d.subset.txt.gz", "vocab.width": 50}


def copy_some_pictures(source, target, pictures):
    """The official layout, with the questions about the first few pictures of each split."""
    for split in ("train2014", "val2014", "test2015"):
        (target / split).mkdir(parents=True)
        files = sorted((source / split).iterdir())[:pictures]
        for file in files:
            shutil.copyfile(file, target / split / file.name)
        ids = {int(file.stem[-12:]) for file in files}
        for file in source.glob(f"v2_*{split}*.json"):
            content, role = json.loads(file.read_text()), file.stem.rpartition("_")[2]
            content[role] = [record for record in content[role] if record["image_id"] in ids]
            (target / file.name).write_text(json.dumps(content))


@pytest.fixture
def official(reference, tmp_path):
    """A workspace whose git-ignored inputs/vqa2 holds a little of VQA v2."""
    changes = SMALL_MODEL | glove(reference) | {"answers.min_count": 1, "train.epochs": 1}
    workspace = Workspace.create(tmp_path / "official", "base", changes)
    copy_some_pictures(reference / "data/vqa2-mini-fullres", workspace / "inputs/vqa2", 3)
    return workspace


@needs_detectron2
def test_photographs_pass_a_resnet_50_faster_rcnn_to_a_score(official, reference):
    boxes = reference / "data/coco-tiny-fullres"
    official.set(
        {
            "detector.source": "train",
            "detector.boxes.annotations": boxes / "instances_train2017.json",
            "detector.boxes.images": boxes / "train2017",
            "detector.short_side": 160,
            "detector.training.steps": 2,
            "detector.training.regions": 8,
            "features.min_regions": 12,
            "features.max_regions": 12,
            "features.proposals": 16,
        }
    )
    official.repro()
    picture = FeatureStore(official / "data/features")["42"]
    assert (picture.features.shape, picture.width, picture.height) == ((12, 2048), 640, 478)
    assert np.all(picture.boxes <= [642, 480, 642, 480])
    assert official.scores()["features"] == "regions"
    asked = official.json("inputs/vqa2/v2_OpenEnded_mscoco_test2015_questions.json")["questions"]
    results = official.json("data/results/test.json")
    assert [result["question_id"] for result in results] == [q["question_id"] for q in asked]
    assert all(set(result) == {"question_id", "answer"} for result in results)


def test_edited_moved_and_missing_inputs(official):
    official.set(SMALL_GRID)
    assert official.repro().extracted == 9
    official.commit()
    temporary = official.run("dvc", "exp", "run", "--temp", "-S", "train.seed=1").stdout
    assert "Running stage 'train'" in temporary
    assert "Extracting" not in temporary

    (official / "inputs/vqa2").rename(official / "inputs/moved")
    assert "dataset.train.questions (inputs/vqa2/v2_OpenEnded" in official.error()
    official.set({"dataset.root": "inputs/moved"})
    assert official.repro().stages == {"prepare"}

    questions = "inputs/moved/v2_OpenEnded_mscoco_train2014_questions.json"
    official.replace(questions, "cookies", "muffins")
    expected = {"prepare", "build_vocab", "encode_questions", "train", "evaluate", "report"}
    assert official.repro().stages == expected

    picture = official / "inputs/moved/val2014/COCO_val2014_000000000042.jpg"
    whole = picture.read_bytes()
    picture.write_bytes(whole[:3000])
    assert "42: it is damaged" in official.error()
    assert not (official / "data/features/store.json").exists()
    picture.write_bytes(whole + b"\0")
    assert official.repro().extracted == 1

    picture.unlink()
    assert "lacks the picture 42, which the question 42000" in official.error()
    official.replace(questions, '"question_id": 9000', '"question_id": "9000"')
    assert "Expected `int`, got `str` - at `$.questions[0].question_id`" in official.error()
    assert not (official / "data/tables/questions.parquet").exists()


def slice_files(reference):
    changes = {"dataset.root": reference / "data/vqa2-slice-256", "dataset.test.questions": None}
    for split in ("train", "val"):
        changes[f"dataset.{split}.images"] = "images"
        for role in ("questions", "annotations"):
            changes[f"dataset.{split}.{role}"] = f"{split}_{role}.json"
    return changes


def test_a_small_model_learns_from_real_questions(reference, tmp_path):
    changes = slice_files(reference)
    changes |= {"answers.min_count": 2, "train.learning_rate": 0.002}
    changes |= SMALL_MODEL | SMALL_GRID | glove(reference)
    workspace = Workspace.create(tmp_path / "slice", "base", changes)
    workspace.repro()
    scores = workspace.scores()
    assert scores["overall"] > scores["prior"] + 6
    assert (scores["questions"], scores["pictures_also_in_training"]) == (1113, 0)
