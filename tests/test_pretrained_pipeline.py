"""The `table` preset through the real DVC: with tiny encoders, and in small with the real ones."""

import json
import re
import shutil

import pandas as pd
import pytest
from PIL import Image

from tests.test_reruns import MODEL
from tests.tiny_models import tiny_blip, tiny_encoder, tiny_siglip
from tests.workspaces import Workspace, assert_intact, plant_files
from vqa_pipeline.predict import Predictor

TINY_ENCODERS = {
    "features.encoder.network": "inputs/siglip",
    "features.encoder.cells": 2,
    "model.question_encoder": "inputs/blip",
    "model.question_image_size": 64,
    "model.width": 16,
    "model.input_dropout": 0.0,
    "train.epochs": 12,
    "train.batch_size": 8,
    "train.learning_rate": 0.005,
}


def add_colours(workspace, colours=("red", "blue")):
    (workspace / "inputs/images").mkdir(parents=True, exist_ok=True)
    rows = "image,question,answer,split\n"
    for n in range(20):
        colour, split = colours[n % len(colours)], ("train", "val")[n >= 12]
        shown = Image.new("RGB", (40, 30), colour)
        shown.paste("grey", (2 * n, 0, 2 * n + 2, 30))
        shown.save(workspace / f"inputs/images/{n}.png")
        rows += f"{n}.png,Which colour?,{colour},{split}\n{n}.png,Is it a picture?,yes,{split}\n"
    (workspace / "inputs/questions.csv").write_text(rows)


def encoded(run):
    return sum(map(int, re.findall(r"^Encoding (\d+) of", run.output, re.MULTILINE)))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("own") / "own", "table", TINY_ENCODERS)
    add_colours(workspace)
    tiny_siglip(workspace / "inputs/siglip")
    tiny_blip(workspace / "inputs/blip")
    run = workspace.repro()
    # 3 answers, 40 questions, and the 16 of val again with the wrong pictures, but for those
    # that are then another of val's questions: here, all.
    assert (run.extracted, encoded(run)) == (2 * 20, 3 + 40)
    workspace.commit()
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def test_it_learns_and_a_second_experiment_repeats_no_frozen_work(workspace):
    scores, planted = workspace.scores(), plant_files(workspace)
    assert scores["overall"] > scores["question_only"] == 75
    assert scores["epoch_chosen_on_val"] == workspace.json("data/model/model.json")["best_epoch"]
    assert "seen_in_pretraining" not in scores
    shutil.rmtree(workspace / "inputs/images")
    workspace.set({"train.learning_rate": 0.004, "model.name": "ban", "train.epochs": 1})
    run = workspace.repro("--downstream", "train")
    assert (run.stages, run.extracted, encoded(run)) == (MODEL, 0, 0)
    assert_intact(planted)


def test_each_encoder_changes_alone_and_the_control_swaps_blips_picture(workspace):
    workspace.replace("inputs/siglip/preprocessor_config.json", "0.00392156862745098", "1e-12")
    run = workspace.repro("evaluate")  # the features are now alike, so only BLIP sees
    assert (run.stages, run.extracted) == ({"extract_features", "train", "evaluate"}, 20)
    assert workspace.scores()["overall"] > max(75, workspace.scores()["shuffled_images"])

    tiny_encoder(workspace / "inputs/bert")
    workspace.set({"model.question_encoder": "inputs/bert", "train.epochs": 1})
    assert "changed, so" in workspace.error("dvc", "repro", "--single-item", "train")
    run = workspace.repro("evaluate")
    assert (run.stages, run.extracted) == ({"extract_tokens", "train", "evaluate"}, 0)


def test_with_no_features_the_question_encoder_is_blind_too(workspace):
    workspace.set({"features.source": "none"})
    assert "reads the questions without the pictures" in workspace.repro("evaluate").output
    assert workspace.scores()["overall"] == workspace.scores()["shuffled_images"] == 75


def test_an_export_answers_and_is_fine_tuned_without_the_originals(workspace, tmp_path):
    def vqa(*arguments):
        return json.loads(workspace.run("vqa", *arguments, "--json", HF_HUB_OFFLINE="1").stdout)

    asking = ("ask", "inputs/images/13.png", "Which colour?", "--top", "3")
    before = vqa(*asking, "--attention", "attention.png")
    assert before["answers"][0]["answer"] == "blue"
    assert [word["word"] for word in before["words"]] == ["Which", "colour", "?"]
    assert sum(region["weight"] for region in before["regions"]) == pytest.approx(1)
    workspace.run("vqa", "export", "inputs/first")
    for name in ("siglip", "blip"):
        shutil.rmtree(workspace / "inputs" / name)
    assert vqa(*asking, "--model", "inputs/first") == before
    assert vqa("evaluate", "inputs/first").items() >= workspace.scores().items()

    add_colours(workspace, ("red", "blue", "yellow"))
    workspace.set({"train.init_from": "inputs/first", "train.freeze": ["embedding", "lstm"]})
    workspace.repro()
    assert workspace.scores()["overall"] > workspace.scores()["question_only"]
    shutil.rmtree(workspace / "inputs/first")
    assert vqa("ask", "inputs/images/14.png", "Which colour?")["answers"][0]["answer"] == "yellow"


def test_the_real_encoders_on_a_little_of_coco(reference, tmp_path):
    changes = {"dataset.root": reference / "data/vqa2-mini-fullres", "dataset.limit": 5}
    changes |= {"dataset.test.questions": None, "vocab.splits": ["train"]}
    changes |= {"answers.min_count": 1, "train.epochs": 3}
    workspace = Workspace.create(tmp_path / "coco", "vqa2-encoders", changes)
    local = {"train": "train2014", "val": "val2014"}
    for split, name in local.items():
        files = {"questions": f"v2_OpenEnded_mscoco_{name}_questions.json", "images": name}
        files["annotations"] = f"v2_mscoco_{name}_annotations.json"
        workspace.set({f"dataset.{split}.{role}": file for role, file in files.items()})
    assert "blip-vqa-base" in workspace.run("vqa", "download").stdout
    assert "question encoder" in workspace.run("vqa", "doctor").stdout
    workspace.repro(HF_HUB_OFFLINE="1")
    assert workspace.scores()["seen_in_pretraining"] == "Salesforce/blip-vqa-base"
    assert "was trained on the collection" in (workspace / "data/report.html").read_text()

    predictor = Predictor(workspace / "data/model")
    for row in pd.read_parquet(workspace / "data/results/val.parquet").itertuples():
        file = f"data/vqa2-mini-fullres/val2014/COCO_val2014_{int(row.image_id):012}.jpg"
        assert predictor.ask(reference / file, row.question).answer == row.answer
