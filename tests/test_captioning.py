"""With the real DVC: the caption pipeline, and RADA on its captions."""

import json
import os
import re
import shutil
import signal

import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO

from tests.browsers import browser_page
from tests.test_other_models import assert_asking_repeats_evaluate
from tests.test_reruns import MODEL
from tests.test_resuming import checkpoint_of, until
from tests.workspaces import TINY, Workspace, assert_intact, plant_files
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.params import read_yaml

PIPELINE = "captioning/dvc.yaml"
SMALL = TINY | {
    "captions.scenes.train": 12,
    "captions.scenes.val": 4,
    "captions.scenes.test": 2,
    "captioner.layers.dropout": 0.1,
    "captioner.train.epochs": 12,
    "captioner.train.batch_size": 20,
    "captioner.evaluate.meteor": False,
}
BEAM = "from vqa_pipeline.captioning.captioner import *; print(Captioner().model.manifest.beam)"
SCORING = {"caption_evaluate", "caption_report", "caption_describe"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("captions") / "captions", "demo", SMALL)
    assert all(stage.startswith("caption_") for stage in workspace.repro(PIPELINE).stages)
    workspace.commit()
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def test_a_change_reruns_what_it_can_affect_and_metrics_diff_shows_it(workspace):
    assert workspace.repro(PIPELINE).stages == set()
    workspace.set({"captioner.cbam": False})
    assert workspace.repro(PIPELINE).stages == {"caption_train"} | SCORING
    changed = json.loads(workspace.run("dvc", "metrics", "diff", "--json").stdout)
    assert "perplexity" in changed["captioning/scores.json"]
    assert not [name for name in changed["captioning/scores.json"] if name.startswith("plain")]
    workspace.set({"captions.scenes.val": 5})
    assert workspace.repro(f"{PIPELINE}:caption_features").extracted == 1


def test_each_stage_run_alone_is_right_or_stops_and_spares_the_users_files(workspace):
    stages = [f"{PIPELINE}:{name}" for name in list(read_yaml(workspace / PIPELINE)["stages"])]
    planted, before = plant_files(workspace), workspace.outputs(PIPELINE)
    workspace.repro("--force", "--downstream", stages[1])
    assert workspace.outputs(PIPELINE) == before
    workspace.set({"captions.scenes.seed": 1})
    for stage in stages[1:-1]:
        assert "Run `dvc repro captioning/" in workspace.error("dvc", "repro", "-f", "-s", stage)
    workspace.run("dvc", "checkout", "--force", PIPELINE)
    assert_intact(planted)


def test_a_killed_training_continues_to_the_same_captioner(workspace):
    workspace.set({"captioner.train.epochs": 60})
    stage, whole = f"{PIPELINE}:caption_train", workspace.copy(workspace.folder.with_name("whole"))
    whole.repro(stage)
    process = workspace.start("dvc", "repro", stage, VQA_CHECKPOINT_SECONDS="0")
    until(workspace, checkpoint_of("caption_train"), 0.1)()
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    step = re.search(r"Continuing after step (\d+) of 180", workspace.repro(stage).output)
    assert 0 < int(step[1]) < 180
    for name in ("data/captioning/model/weights.safetensors", "captioning/training.csv"):
        assert (workspace / name).read_bytes() == (whole / name).read_bytes()
    workspace.repro(stage)
    assert not workspace.leftovers()


def test_vqa_caption_repeats_the_result_file_and_goes_on_past_a_bad_picture(finished):
    results = finished.json("data/captioning/results/val.json")
    files = [f"data/captioning/scenes/val/{one['image_id']}.png" for one in results]
    done = finished.run("vqa", "caption", "--json", files[0], "params.yaml", *files[1:], fails=True)
    found = [(row["image"], row["caption"]) for row in map(json.loads, done.stdout.splitlines())]
    assert found == [(file, one["caption"]) for file, one in zip(files, results, strict=True)]
    assert done.stderr.startswith("error: params.yaml cannot be used: it is not a picture")


def test_rada_trains_on_captions_of_a_captioner_that_saw_no_validation_picture(workspace):
    # The captioner's own training table has a resized copy of one of VQA's validation pictures.
    shutil.copytree(workspace / "data/captioning/scenes/train", workspace / "inputs/images")
    with Image.open(workspace / "data/captioning/scenes/val/10000001.png") as picture:
        picture.resize((99, 99)).save(workspace / "inputs/images/10000001.jpg")
    frame = read_table(workspace / "data/captioning/tables/captions.parquet").to_pandas()
    frame = frame[frame["split"] == "train"].rename(columns={"image_id": "image"})
    frame.loc[frame["image"] == "0.png", "split"] = "val"
    leaked = pd.DataFrame({"split": "train", "image": "10000001.jpg", "caption": ["a leak"] * 5})
    pd.concat([frame, leaked]).to_csv(workspace / "inputs/captions.csv")
    files = {
        "format": "files",
        "root": "inputs",
        "train.captions": "captions.csv",
        "train.images": "images",
    }
    files |= {"val.captions": None, "val.images": None}
    workspace.set({f"captions.{key}": value for key, value in files.items()})
    workspace.set({"model.name": "rada", "model.descriptions": "captions"})

    run = workspace.repro()
    assert run.stages >= {"caption_train", "caption_describe"} | MODEL
    assert not run.stages & {"caption_train_plain", "caption_evaluate"}
    assert workspace.json("data/captioning/images/left_out.json") == ["10000001.jpg"]
    assert "leak" not in workspace.json("data/model/captioner/captioner.json")["words"]
    assert workspace.scores()["pictures_also_in_training"] == 0
    assert workspace.repro().stages == set()

    scores = json.loads(workspace.run("vqa", "evaluate", "data/model", "--json").stdout)
    assert scores["overall"] == workspace.scores()["overall"]
    workspace.commit()
    workspace.run("vqa", "compare", "HEAD")
    workspace.set({"captioner.beam": 1})
    assert "captioner.beam changed after" in workspace.error("vqa", "compare", "HEAD")
    assert workspace.run("python", "-c", BEAM).stdout == "1\n"
    workspace.run("vqa", "export", "exported")
    described = read_table(
        workspace / "data/descriptions/captions/descriptions.parquet"
    ).to_pydict()
    last = assert_asking_repeats_evaluate(workspace, "exported").description
    assert last == described["description"][described["image_id"].index("10000003")]


@pytest.fixture(scope="module")
def photographs(reference, tmp_path_factory):
    """The paper's preset on 16 of COCO's photographs, two with markup and one unreadable."""
    folder, source = tmp_path_factory.mktemp("coco"), reference / "data/coco-tiny-fullres"
    for split in ("train", "val"):
        content = json.loads((source / f"captions_{split}2017.json").read_text())
        content["images"] = content["images"][:8]
        del content["categories"]  # with which pycocotools takes it for a file of boxes
        ids = {picture["id"] for picture in content["images"]}
        content["annotations"] = [one for one in content["annotations"] if one["image_id"] in ids]
        for one in content["annotations"] if split == "val" else ():
            one["caption"] = f"<img src=x onerror=alert(1)> {one['caption']}"
        (folder / f"{split}2014").mkdir()
        for picture in content["images"]:
            shutil.copyfile(
                source / f"{split}2017" / picture["file_name"],
                folder / f"{split}2014" / picture["file_name"],
            )
        (folder / "annotations").mkdir(exist_ok=True)
        (folder / f"annotations/captions_{split}2014.json").write_text(json.dumps(content))
    (folder / "val2014" / picture["file_name"]).write_text("not a picture")
    changes = {"captions.root": folder, "captions.sample.val": None, "captions.sample.test": None}
    changes |= {
        "captioner.train.epochs": 2,
        "captioner.words.max_words": 30,
        "captioner.picture.unreadable": "skip",
    }
    changes |= {"captioner.evaluate.split": "val", "captioner.evaluate.meteor": False}
    workspace = Workspace.create(folder / "workspace", "base", changes)
    workspace.repro(PIPELINE)
    return workspace


def test_cocos_own_tools_take_the_result_file_and_an_export_repeats_it(photographs):
    truth = COCO(photographs.folder.parent / "annotations/captions_val2014.json")
    results = truth.loadRes(str(photographs / "data/captioning/results/val.json"))
    assert set(results.imgToAnns) == set(truth.imgs)
    scores = photographs.json("captioning/scores.json")
    assert (scores["pictures"], scores["skipped_pictures"], "meteor" in scores) == (8, 1, False)
    photographs.run("vqa", "export", "exported", "--model", "data/captioning/model")
    number, picture = next(iter(truth.imgs.items()))
    file = photographs.folder.parent / "val2014" / picture["file_name"]
    done = photographs.run(
        "vqa", "caption", file, "--model", "exported", HF_HOME="none", HF_HUB_OFFLINE="1"
    )
    assert done.stdout == f"{file}: {results.imgToAnns[number][0]['caption']}\n"


def test_the_report_shows_both_models_and_grad_cam_and_keeps_captions_as_text(photographs):
    with browser_page() as page:
        page.goto((photographs / "data/captioning/report.html").as_uri())
        assert (page.dialogs, page.elsewhere) == ([], [])
        assert (
            page.inner_text("#cider")
            == f"{photographs.json('captioning/scores.json')['cider']:.3f}"
        )
        assert page.locator(".reference").first.inner_text().startswith("<img src=x")
        assert page.locator("svg").count() == 3
        assert page.locator(".strip").count() == 4 * 3
        assert re.search(r"VGG-16 P=0\.\d+\s+with CBAM P=0\.\d+", page.inner_text("body"))
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
