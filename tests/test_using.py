"""A trained model as people use it: asked, exported, served, reported on and compared."""

import csv
import json
import os
import re
import shlex
import shutil
import signal
import socket
import statistics
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.browsers import browser_page
from tests.conftest import needs_detectron2
from tests.imports import PROJECT
from tests.test_real_data import SMALL_GRID, SMALL_MODEL
from tests.workspaces import Workspace
from vqa_pipeline.datasets.scenes.drawing import compose_scene, draw_png
from vqa_pipeline.errors import InputError
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.predict import Predictor

MARKUP = "<img src=x onerror=alert(1)><b id=bold>{{ 7*7 }} ${alert(2)}"
QUESTIONS = (f"How many shapes? {MARKUP}", "What colour is the first?")


def name_of(seed):
    return f'<i id=slanted onmouseover=alert(3)>"{seed}.png'


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    changes = SMALL_MODEL | SMALL_GRID | {"train.epochs": 8, "dataset.holdout": 0.4}
    workspace = Workspace.create(tmp_path_factory.mktemp("using") / "using", "table-grid", changes)
    (workspace / "inputs/images").mkdir(parents=True)
    rows = []
    for seed in range(30):
        scene = compose_scene(Random(seed))
        (workspace / "inputs/images" / name_of(seed)).write_bytes(draw_png(scene, Random(seed)))
        answers = (len(scene.shapes), f"={scene.shapes[0].colour}")
        rows += [(name_of(seed), *pair) for pair in zip(QUESTIONS, answers, strict=True)]
    frame = pd.DataFrame(rows, columns=["image", "question", "answer"])
    frame.assign(question_type=MARKUP).to_csv(workspace / "inputs/questions.csv", index=False)
    shutil.copy(workspace / "inputs/images" / name_of(0), workspace / "inputs/photo.png")
    workspace.repro()
    workspace.commit()
    return workspace


@pytest.fixture
def workspace(trained, tmp_path):
    return trained.copy(tmp_path / "copy")


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor(trained / "data/model")


def evaluated(workspace):
    return read_table(workspace / "data/results/val.parquet").to_pylist()


def test_the_predictor_makes_the_stores_features_and_evaluates_answers(trained, predictor):
    store = FeatureStore(trained / "data/features")
    for row in evaluated(trained):
        path = trained / "inputs/images" / row["image_id"]
        assert predictor.ask(path, row["question"]).answer == row["answer"]
        assert np.array_equal(predictor.see(path).features, store[row["image_id"]].features)


def test_a_picture_is_extracted_once_and_again_when_its_file_changes(
    trained, predictor, monkeypatch
):
    see, calls = predictor.answerer.see, []
    monkeypatch.setattr(predictor.answerer, "see", lambda picture: calls.append(1) or see(picture))
    for colour in ("red", "blue"):
        Image.new("RGB", (40, 30), colour).save("same name.png")
        for question in QUESTIONS:
            predictor.ask("same name.png", question)
    assert len(calls) == 2


def test_a_path_bytes_and_a_turned_pillow_image_are_one_picture(trained, predictor):
    path, exif = trained / "inputs/photo.png", Image.Exif()
    exif[0x0112] = 6
    Image.open(path).rotate(90, expand=True).save("turned.png", exif=exif)
    pictures = (path, path.read_bytes(), Image.open("turned.png"), "turned.png")
    first, *others = (predictor.ask(picture, QUESTIONS[1]) for picture in pictures)
    assert others == [first] * 3


@pytest.mark.parametrize(
    ("picture", "question", "message"),
    [
        ("absent.png", "What?", "absent.png cannot be used: it cannot be opened"),
        (b"not a picture", "What?", "the picture cannot be used: it is not a picture"),
        ("absent.png", " ?! ", "the question has no words"),
        ("absent.png", "a" * 10_001, "more than 10,000 characters"),
        ("absent.png", "caf\udce9", "not valid UTF-8"),
    ],
    ids=["absent", "no picture", "no words", "long", "undecodable"],
)
def test_what_cannot_be_asked_is_named(predictor, picture, question, message):
    with pytest.raises(InputError, match=message):
        predictor.ask(picture, question)


def test_vqa_ask_ranks_answers_mentions_words_and_saves_the_attention(workspace, predictor):
    long = "What colour is the zebra \x1b[2J " + "first " * 30 + "indeed?"
    command = ("vqa", "ask", "inputs/photo.png", QUESTIONS[1], long)
    lines = workspace.run(*command, "--json", "--top", "3", "--attention", "seen.png").stdout
    first, second = map(json.loads, lines.splitlines())
    scores = [one["score"] for one in first["answers"]]
    assert (len(scores), sorted(scores, reverse=True)) == (3, scores)
    assert first["answers"][0]["answer"] == predictor.ask(workspace / command[2], command[3]).answer
    assert sum(one["weight"] for one in first["regions"]) == pytest.approx(1)
    assert [one["word"] for one in first["words"]] == ["what", "colour", "is", "the", "first"]
    assert (second["unknown_words"][0], second["cut_words"][-1]) == ("zebra", "indeed")
    assert all(max(Image.open(workspace / f"seen-{n}.png").size) == 900 for n in (1, 2))

    said = workspace.run(*command).stdout
    assert "does not know: zebra" in said
    assert "missed: first" in said
    assert "\x1b" not in said
    assert "would overwrite" in workspace.error(*command[:4], "--attention", "inputs/photo.png")


def test_vqa_predict_answers_a_table_and_keeps_formulas_inert(workspace):
    rows = evaluated(workspace)
    asked = [
        {"Image": row["image_id"], "Question": row["question"], "id": "007", "sum": "=1+1"}
        for row in rows
    ]
    pd.DataFrame(asked).to_csv(workspace / "new.csv", index=False, sep=";")
    workspace.run("vqa", "predict", "new.csv", "inputs/images", "answers.jsonl")
    written = [json.loads(line) for line in (workspace / "answers.jsonl").read_text().splitlines()]
    assert [row["predicted_answer"] for row in written] == [row["answer"] for row in rows]
    assert [{name: row[name] for name in asked[0]} for row in written] == asked

    (workspace / "inputs/images" / rows[0]["image_id"]).write_bytes(b"damaged")
    command = ("vqa", "predict", "new.csv", "inputs/images", "answers.csv")
    assert "2 of the 24 rows have no answer" in workspace.error(*command)
    with (workspace / "answers.csv").open(encoding="utf-8-sig") as file:
        written = list(csv.DictReader(file))
    assert "not a picture" in written[0]["note"]
    assert (written[0]["sum"], written[0]["id"]) == ("'=1+1", "007")
    assert not any(cell.startswith("=") for row in written for cell in row.values())
    assert "exists already" in workspace.error(*command)


def test_an_export_answers_alike_offline_and_without_dvc(workspace, predictor, tmp_path):
    workspace.run("vqa", "export", tmp_path / "elsewhere/model")
    elsewhere, expected = (
        Workspace(tmp_path / "elsewhere"),
        predictor.ask(workspace / "inputs/photo.png", "What?"),
    )
    shutil.move(workspace / "inputs/photo.png", elsewhere.folder)
    shutil.rmtree(workspace.folder)
    (elsewhere / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(dvc=None, gensim=None)"
    )
    bare = {"PYTHONPATH": ".", "HF_HUB_OFFLINE": "1", "HF_HOME": "none", "HF_HUB_CACHE": "none"}
    command = ("vqa", "ask", "photo.png", "What?", "--model", "model", "--json")
    answers = json.loads(elsewhere.run(*command, **bare).stdout)["answers"]
    assert answers == [vars(one) for one in expected.answers]
    assert "exists already" in elsewhere.error("vqa", "export", "model", "--model", "model")


@needs_detectron2
def test_a_released_model_folder_exports_with_its_detector():
    from vqa_pipeline.cli.export import export_model

    sample = PROJECT / "tests/samples/version-1"
    expected = json.loads((sample / "expected.json").read_text())
    export_model(sample / "model", Path("exported"), None)
    prediction = Predictor("exported").ask(sample / "0.png", expected["question"])
    assert prediction.answer == max(expected["logits"], key=expected["logits"].get)
    assert sorted(region.label for region in prediction.regions) == sorted(expected["objects"])


def test_a_model_of_imported_features_reports_without_pictures_and_asks_for_an_extractor(workspace):
    workspace.run("vqa", "export", "inputs/first")
    workspace.run("vqa", "export-features", "data/features", "inputs/features.tsv")
    expected = evaluated(workspace)
    shutil.move(workspace / "inputs/images", workspace / "inputs/moved")
    workspace.set({"features.source": "files", "features.files.paths": "inputs/features.tsv"})
    workspace.repro()
    assert evaluated(workspace) == expected
    assert "Wrong answers" in (workspace / "data/report.html").read_text()

    assert "Name it with --extractor" in workspace.error("vqa", "ask", "inputs/photo.png", "What?")
    if find_spec("detectron2"):
        narrow = PROJECT / "tests/samples/version-1/model"
        assert "the model takes 512" in workspace.error("vqa", "export", "x", "--extractor", narrow)
    workspace.run("vqa", "export", "whole", "--extractor", "inputs/first")
    shutil.rmtree(workspace / "inputs/first")
    whole = Predictor(workspace / "whole")
    for row in expected:
        path = workspace / "inputs/moved" / row["image_id"]
        assert whole.ask(path, row["question"]).answer == row["answer"]


def assert_markup_stayed_text(page):
    page.mouse.move(200, 600)
    assert page.locator("#bold, #slanted, img[src=x]").count() == 0
    assert (page.dialogs, page.elsewhere) == ([], [])
    assert QUESTIONS[0] in page.locator(".question").all_inner_texts()
    assert page.locator("img[src^='data:image/jpeg']").evaluate_all(
        "pictures => pictures.length > 0 && pictures.every(one => one.naturalWidth > 100)"
    )


def test_the_report_stands_alone_and_shows_the_run(trained):
    shutil.copy(trained / "data/report.html", "alone.html")
    scores, rows = trained.scores(), evaluated(trained)
    truth = read_table(trained / "data/tables/answers.parquet").to_pandas().set_index("question_id")
    wrong = [(truth.main_answer[row["question_id"]], row["answer"]) for row in rows]
    wrong = [pair for pair in wrong if pair[0] != pair[1]]
    with browser_page() as page:
        page.goto(Path("alone.html").absolute().as_uri())
        assert_markup_stayed_text(page)
        assert set(page.locator(".name").all_inner_texts()) <= {row["image_id"] for row in rows}
        assert float(page.inner_text("#overall")) == scores["overall"]
        assert f"{scores['shuffled_images']:.2f}" in page.inner_text(".tiles")
        assert page.locator("svg circle").count() == 2 * 8
        said, given, _, times = page.locator("#confusions td").all_inner_texts()[:4]
        assert int(times) == wrong.count((said, given)) == max(map(wrong.count, wrong))
        assert page.locator("#gates td").count() > 0
        assert page.locator("#slots .mark").count() > 0
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_page_answers_as_the_predictor_does_and_keeps_no_upload(trained, predictor, tmp_path):
    pytest.importorskip("gradio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    picture, exif = tmp_path / name_of(0).replace(".png", ".jpg"), Image.Exif()
    exif[0x0112] = 6
    Image.open(trained / "inputs/photo.png").save(picture, exif=exif)
    expected = predictor.ask(picture, QUESTIONS[0])
    (tmp_path / "temporary").mkdir()
    wishes = {"TMPDIR": str(tmp_path / "temporary"), "GRADIO_SERVER_NAME": "localhost"}
    with (
        browser_page() as page,
        trained.start("vqa", "serve", "--port", str(port), **wishes) as server,
    ):
        try:
            assert any(f"http://127.0.0.1:{port}" in line for line in server.stdout)
            page.goto(f"http://127.0.0.1:{port}")
            page.get_by_role("button", name="Ask").click()
            page.get_by_text("Drop in a picture first").wait_for()
            junk = {"name": "junk.png", "mimeType": "image/png", "buffer": b"junk"}
            with page.expect_response("**/upload?*"):
                page.set_input_files("input[type=file]", junk)
            page.locator("img[src*='gradio_api/file']").wait_for(state="attached")
            page.get_by_label("Question").fill("What?")
            page.get_by_role("button", name="Ask").click()
            page.get_by_text("it is not a picture").wait_for()
            page.reload()
            page.set_input_files("input[type=file]", picture)
            page.locator("img[src*='gradio_api/file']").wait_for()
            page.get_by_label("Question").fill(QUESTIONS[0])
            page.get_by_role("button", name="Ask").click()
            assert page.inner_text("#result .big") == expected.answer
            shown = page.locator("#result td.number").all_inner_texts()
            assert shown == [f"{one.score:.1%}" for one in expected.answers]
            assert page.locator("#result .word").count() == len(expected.words)
            assert_markup_stayed_text(page)
            assert (
                page.request.get(f"http://127.0.0.1:{port}/gradio_api/file=params.yaml").status
                == 403
            )
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert not list((tmp_path / "temporary").rglob("*.jpg"))


def test_vqa_compare_pairs_a_revision_with_an_experiment(workspace):
    before, first = workspace.scores(), evaluated(workspace)
    workspace.run("dvc", "exp", "run", "--name", "short", "-S", "train.epochs=1")
    after, second = workspace.scores(), evaluated(workspace)
    printed = json.loads(workspace.run("vqa", "compare", "HEAD", "short", "--json").stdout)
    overall = printed["overall"]
    assert (overall["first"], overall["second"]) == (before["overall"], after["overall"])
    assert overall["interval"][0] < overall["difference"] < overall["interval"][1]
    assert {k: v["second"] for k, v in printed["by_answer_type"].items()} == after["by_answer_type"]
    assert printed["parameters"] == {"train.epochs": [8, 1]}
    with browser_page() as page:
        page.goto((workspace / "data/comparison.html").as_uri())
        assert_markup_stayed_text(page)
        differing = sum(a["answer"] != b["answer"] for a, b in zip(first, second, strict=True))
        assert 0 < page.locator("figure").count() <= differing

    assert "+0.00  +0.00 to +0.00" in workspace.run("vqa", "compare", "short").stdout
    assert "of nothing cannot be read" in workspace.error("vqa", "compare", "nothing")
    workspace.set({"dataset.holdout": 0.2})
    assert "out of date: dataset.holdout changed" in workspace.error("vqa", "compare", "HEAD")
    workspace.repro("train")
    assert "out of date: data/" in workspace.error("vqa", "compare", "HEAD")
    workspace.repro("evaluate")
    assert "different questions" in workspace.error("vqa", "compare", "HEAD")


def test_vqa_ablate_runs_the_papers_four_rows_and_leaves_the_workspace_alone(workspace):
    import dvc.api

    done = workspace.run("vqa", "ablate", "--seeds", "2", "--json")
    rows, full = json.loads(done.stdout), workspace.json("data/model/model.json")["model"]
    assert "Extracting" not in done.stderr
    assert workspace.run("git", "status", "--porcelain").stdout == ""
    assert rows[3]["runs"]["ablation-d-seed0"] == workspace.scores()["overall"]
    settings = []
    for row in rows:
        assert row["deviation"] == pytest.approx(statistics.stdev(row["runs"].values()), abs=0.01)
        params = dvc.api.params_show(repo=str(workspace.folder), rev=list(row["runs"])[1])
        settings.append(
            (params["model"]["region_slots"], params["model"]["levels"], params["train"]["seed"])
        )
    slots = full["region_slots"]
    assert settings == [(0, "last", 1), (slots, "last", 1), (0, "all", 1), (slots, "all", 1)]


def test_vqa_ablate_stops_if_the_workspace_changes_under_it(workspace):
    with workspace.start("vqa", "ablate", "--seeds", "1") as run:
        assert any("Running stage 'train'" in line for line in run.stdout)
        workspace.set({"train.epochs": 1})
        assert "changed before ablation-b-seed0" in run.stdout.read()


def test_an_exported_grid_model_is_fine_tuned_and_scored_offline(workspace):
    workspace.run("vqa", "export", "inputs/first")
    workspace.run("vqa", "clean", "--yes")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": "none", "HF_HUB_CACHE": "none"}
    printed = json.loads(
        workspace.run("vqa", "evaluate", "inputs/first", "--json", **offline).stdout
    )
    assert printed["overall"] == workspace.scores()["overall"]
    workspace.set({"train.init_from": "inputs/first", "train.epochs": 1})
    assert "Starting from the saved model" in workspace.repro("train", **offline).output


def test_vqa_doctor_passes_a_sound_workspace_and_names_each_absent_input(workspace):
    assert "every input is on this machine" in workspace.run("vqa", "doctor").stdout
    workspace.set({"dataset.train.questions": "gone.csv", "vocab.vectors": "gensim:some-name"})
    said = workspace.run("vqa", "doctor", fails=True, VQA_DEVICE="tpu").stdout
    faults = [line for line in said.splitlines() if line.startswith("fault")]
    assert ["VQA_DEVICE" in faults[0], "gone.csv) does not exist" in faults[1]] == [True, True]
    assert "still to download: vocab.vectors" in said


def test_the_commands_and_the_python_of_the_manual_run(workspace):
    """Those of docs/using.md, but for the two that do not end or take long."""
    manual = (PROJECT / "docs/using.md").read_text()
    shutil.copy(workspace / "inputs/photo.png", workspace / "photo.jpg")
    shutil.copytree(workspace / "inputs/images", workspace / "photos")
    shutil.copy(workspace / "inputs/questions.csv", workspace / "questions.csv")
    commands = [
        shlex.split(line, comments=True)[1:] for line in re.findall(r"^\./run .*", manual, re.M)
    ]
    quick = [command for command in commands if command[1] not in ("serve", "ablate")]
    assert {command[1] for command in quick} >= {"ask", "predict", "export", "compare"}
    for command in quick:
        workspace.run(*command)
    (code,) = re.findall(r"```python\n(.*?)```", manual, re.S)
    assert workspace.run("python", "-c", code).stdout


def test_no_drawing_or_page_overwrites_a_file_of_the_users(workspace):
    ask = ("vqa", "ask", "inputs/photo.png", QUESTIONS[1], "--attention")
    picture, page = workspace / "inputs/images" / name_of(1), workspace / "notes.html"
    page.write_text("mine")
    before = picture.read_bytes()
    assert "--attention would overwrite" in workspace.error(*ask, picture)
    assert "--page would overwrite" in workspace.error("vqa", "compare", "HEAD", "--page", page)
    assert (picture.read_bytes(), page.read_text()) == (before, "mine")
    for _ in range(2):  # its own drawings it replaces
        workspace.run(*ask, "seen.jpg")


def test_threads_that_share_a_predictor_each_get_their_own_attention(trained, predictor):
    asked = [(trained / "inputs/images" / name_of(n), QUESTIONS[n % 2]) for n in range(10)] * 10
    expected = [predictor.ask(*pair) for pair in asked]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda pair: predictor.ask(*pair), asked)) == expected
