"""The runs behind docs/results.md. They take minutes each: `./run pytest -m full_size -n0 -s`."""

import json
import os
import shutil
import time

import numpy as np
import pytest
import torch

from tests.conftest import needs_detectron2
from tests.recipes import recipe_weights
from tests.servers import serving
from tests.test_downloads import corrupted
from tests.test_real_data import slice_files
from tests.test_vqa2_preset import addresses_at, official_zips
from tests.workspaces import Workspace
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.io.parquet import read_side_by_side, read_table
from vqa_pipeline.predict import Predictor

pytestmark = pytest.mark.full_size

NEW_ANSWERS = {
    "red": "scarlet",
    "blue": "azure",
    "green": "jade",
    "circle": "disc",
    "square": "box",
}


def scores_of(workspace, title, changes=None):
    workspace.set(changes or {})
    start = time.perf_counter()
    workspace.repro(OMP_NUM_THREADS=str(os.cpu_count()))
    print(f"\n{title}: {time.perf_counter() - start:.0f} s, {workspace.scores()}")
    return workspace.scores()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("demo") / "demo", "demo", {})
    scores_of(workspace, "demo")
    return workspace


@needs_detectron2
def test_demo_sees(demo):
    scores = demo.scores()
    assert scores["overall"] >= max(90, scores["shuffled_images"] + 30)
    assert scores["pictures_also_in_training"] == 0


@needs_detectron2
def test_predictor_repeats_every_answer_of_the_demos_evaluation(demo):
    predictor = Predictor(demo / "data/model")
    rows = read_table(demo / "data/results/val.parquet").to_pylist()
    asked = [(demo / f"data/scenes/val/{row['image_id']}.png", row["question"]) for row in rows]
    assert len(rows) > 4000
    assert [predictor.ask(*one).answer for one in asked] == [row["answer"] for row in rows]


@needs_detectron2
def test_demo_with_new_answers_is_better_fine_tuned_than_trained_from_scratch(demo, tmp_path):
    variant = demo.copy(tmp_path / "variant")
    shutil.copytree(variant / "data/model", variant / "inputs/model")
    shutil.copytree(variant / "data/scenes", variant / "inputs/old")
    variant.set({"dataset.scenes.seed": 1, "dataset.scenes.train": 200, "dataset.scenes.val": 200})
    variant.repro("prepare")
    shutil.copytree(variant / "data/scenes", variant / "inputs/new")
    table = read_side_by_side(
        *(variant / f"data/tables/{n}.parquet" for n in ("questions", "answers"))
    )
    table = table.to_pandas().query("split != 'test'")
    table = table.assign(image=table.image_id, answer=table.main_answer.replace(NEW_ANSWERS))
    table[["split", "image", "question", "answer"]].to_csv(variant / "inputs/new.csv")
    changes = {
        "dataset.format": "table",
        "dataset.root": "inputs",
        "dataset.train.questions": "new.csv",
        "dataset.train.images": "new",
        "dataset.val.questions": None,
        "dataset.val.images": None,
        "dataset.test.questions": None,
        "detector.boxes.annotations": "inputs/old/boxed_annotations.json",
        "detector.boxes.images": "inputs/old/boxed",
        "train.batch_size": 32,
    }
    scratch = scores_of(variant, "from scratch", changes)
    tuned = scores_of(variant, "fine-tuned", {"train.init_from": "inputs/model"})
    assert set(NEW_ANSWERS.values()) < set(variant.json("data/model/model.json")["answers"])
    assert tuned["overall"] > scratch["overall"] + 10


def ablations_and_float32(workspace):
    """Prints the paper's table, and the full model's scores with each precision."""
    workspace.commit()
    rows = json.loads(workspace.run("vqa", "ablate", "--json").stdout)
    exact = {f"{name}.precision": "float32" for name in ("features", "train", "evaluate")}
    runs = (exact | {"train.seed": seed} for seed in range(3))
    in_float32 = [scores_of(workspace, "float32", run)["overall"] for run in runs]
    print(rows, in_float32)
    noise = np.hypot(rows[3]["deviation"], np.std(in_float32, ddof=1))
    assert abs(rows[3]["mean"] - np.mean(in_float32)) <= 2 * noise


@needs_detectron2
def test_ablations_and_precision_on_the_demo(demo, tmp_path):
    ablations_and_float32(demo.copy(tmp_path / "copy"))


def test_ablations_and_precision_on_vqa_rad(reference, tmp_path):
    changes = {"dataset.root": reference / "data/vqa-rad"} | real_glove(reference)
    ablations_and_float32(Workspace.create(tmp_path / "rad", "vqa-rad-grid", changes))


def real_glove(reference):
    return {"vocab.vectors": reference / "data/glove/glove.6B.300d.subset.txt.gz"}


@needs_detectron2
def test_mini_through_a_resnet_50_detector_and_the_papers_model(reference, tmp_path):
    boxes = reference / "data/coco-tiny-fullres"
    changes = {
        "dataset.root": reference / "data/vqa2-mini-fullres",
        "detector.source": "train",
        "detector.boxes.annotations": boxes / "instances_train2017.json",
        "detector.boxes.images": boxes / "train2017",
        "detector.training.steps": 50,
        "detector.training.regions": 32,
        "answers.min_count": 1,
    }
    workspace = Workspace.create(tmp_path / "mini", "base", changes | real_glove(reference))
    assert scores_of(workspace, "mini")["questions"] == 250
    assert len(workspace.json("data/results/test.json")) == 262


def test_slice_with_grid_features(reference, tmp_path):
    changes = {
        "features.source": "grid",
        "features.grid.size": 256,
        "features.grid.cells": 4,
        "answers.min_count": 2,
        "model.heads": 4,
        "train.learning_rate": 0.001,
        **{f"model.{name}": 128 for name in ("width", "lstm_width", "pool_width")},
        **{f"model.{name}": 256 for name in ("feed_forward_width", "fused_width")},
        **{f"model.{name}": 2 for name in ("encoder_layers", "decoder_layers")},
        **{f"model.{name}": 8 for name in ("question_slots", "region_slots")},
    }
    changes |= slice_files(reference) | real_glove(reference)
    assert (
        scores_of(Workspace.create(tmp_path / "slice", "base", changes), "slice")["overall"] >= 32
    )


def test_vqa_rad(reference, tmp_path):
    changes = {"dataset.root": reference / "data/vqa-rad"} | real_glove(reference)
    workspace = Workspace.create(tmp_path / "rad", "vqa-rad-grid", changes)

    def mean_score(source):
        runs = ({"features.source": source, "train.seed": seed} for seed in range(3))
        return np.mean([scores_of(workspace, run, run)["overall"] for run in runs])

    assert mean_score("grid") >= max(58, mean_score("none") + 3)


@needs_detectron2
def test_vqa2_preset_with_only_its_addresses_changed(reference, tmp_path):
    torch.save(recipe_weights(reference / "golden/detector/manifest.json"), "weights.bin")
    files = official_zips(reference) | {
        "pytorch_model.bin": (tmp_path / "weights.bin").read_bytes()
    }
    for name in ("objects_vocab.txt", "attributes_vocab.txt"):
        files[name] = (reference / f"data/vocabularies/vg_{name}").read_bytes()
    with serving(dict(files)) as server:
        workspace = Workspace.create(tmp_path / "vqa2", "vqa2", addresses_at(server, "vqa2"))
        del server.files["v2_Questions_Val_mscoco.zip"]
        assert "HTTP 404" in workspace.error()
        server.files |= files | {"glove.6B.zip": corrupted(files["glove.6B.zip"])}
        assert "glove.6B.zip is corrupt" in workspace.error()
        server.files |= files
        server.cut_at["pytorch_model.bin"] = 100_000_000
        scores = scores_of(workspace, "vqa2")
        assert any(name == "pytorch_model.bin" and start for name, start in server.requests)
    store = FeatureStore(workspace / "data/features")
    print(f"{len(store)} pictures, {store.region_counts.mean():.0f} regions each")
    assert (len(store), store["42"].features.shape[1], scores["questions"]) == (233, 2048, 250)
    assert store["42"].attributes is not None
    assert len(workspace.json("data/results/test.json")) == 262


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("rada", marks=needs_detectron2),
        "mcan",
        "joint",
        "butd",
        "mfh",
        "ban",
        "counter",
    ],
)
def test_each_model_sees_by_its_name_alone(demo, tmp_path, name):
    workspace = demo.copy(tmp_path / "copy")
    workspace.set({"model.name": name})
    assert workspace.repro().stages == {"train", "evaluate", "report"}
    assert workspace.scores()["overall"] > workspace.scores()["shuffled_images"] + 15


def test_caption_demo_sees(tmp_path):
    workspace = Workspace.create(tmp_path / "demo", "demo", {})
    workspace.repro("captioning/dvc.yaml", OMP_NUM_THREADS=str(os.cpu_count()), HF_HUB_OFFLINE="1")
    print(scores := workspace.json("captioning/scores.json"))
    assert scores["cider"] > 2 * scores["shuffled_images"]


def test_the_captioner_sees_photographs(reference, tmp_path):
    changes = {
        "captions.root": reference / "data/coco-captions-256",
        "captions.train.captions": "captions_val2014.json",
        "captions.train.images": "val2014",
        "captions.holdout": 0.2,
        "captioner.words.max_words": 16,
    }
    workspace = Workspace.create(tmp_path / "coco", "caption-table", changes)
    workspace.repro("captioning/dvc.yaml", OMP_NUM_THREADS=str(os.cpu_count()))
    print(scores := workspace.json("captioning/scores.json"))
    assert scores["cider"] > scores["shuffled_images"] + 0.3
