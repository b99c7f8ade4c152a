import json
import os
import re
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest

from vqa_pipeline.datasets.coco_boxes import read_boxes
from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.scenes.drawing import COLOURS_RGB, compose_scene, draw_png
from vqa_pipeline.datasets.scenes.questions import ask_about, simulate_answers
from vqa_pipeline.datasets.vqa import read_split
from vqa_pipeline.errors import InputError
from vqa_pipeline.io import hashing as hashes
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.resources import Input


def written(name, content, encoding="utf-8"):
    Path(name).write_text(json.dumps(content, ensure_ascii=False), encoding)
    return Input(Path(name).stem, name)


def annotation(question_id, image_id, answer):
    return {
        "question_id": question_id,
        "image_id": image_id,
        "answers": [{"answer": answer}] * 10,
        "multiple_choice_answer": answer,
        "answer_type": "other",
        "question_type": "what",
    }


QUESTIONS = [{"question_id": n, "image_id": 7, "question": "Café?"} for n in (1, 2)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_answers_join_questions_by_id_in_any_unicode_encoding(encoding):
    annotations = [annotation(2, 7, "second"), annotation(1, 7, "first")]
    table = read_split(
        "val",
        written("q.json", {"questions": QUESTIONS}, encoding),
        written("a.json", {"annotations": annotations}, encoding),
    )
    assert table["question"].to_pylist() == ["Café?"] * 2
    assert table["main_answer"].to_pylist() == ["first", "second"]


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ([annotation(1, 7, "x")], r"a \(a.json\) lacks the question_id 2"),
        ([annotation(1, 7, "x"), annotation(2, 8, "x")], "question 2 is about picture 7 in q"),
        ([annotation(1, 7, "x") | {"answers": []}], r"length >= 1 - at `\$.annotations\[0\]"),
    ],
)
def test_annotations_that_do_not_fit_their_questions(annotations, message):
    questions = written("q.json", {"questions": QUESTIONS})
    with pytest.raises(InputError, match=message):
        read_split("val", questions, written("a.json", {"annotations": annotations}))


def test_coco_boxes_become_corners_without_crowds():
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
        "categories": [{"id": 5, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 5, "bbox": [1, 2, 10, 20]},
            {"image_id": 1, "category_id": 5, "bbox": [1, 2, 0, 20]},
            {"image_id": 2, "category_id": 5, "bbox": [1, 2, 10, 20], "iscrowd": 1},
        ],
    }
    expected = [{"file": "a.jpg", "boxes_xyxy": [[1, 2, 11, 22]], "labels": ["cat"]}]
    assert read_boxes(written("boxes.json", content)).to_pylist() == expected


def test_pictures_are_found_by_the_number_that_ends_their_name():
    Path("p/deep").mkdir(parents=True)
    for name in ("COCO_val2014_000042.JPG", "._COCO_val2014_000042.JPG", "deep/0.png", "7.txt"):
        Path("p", name).touch()
    Path("p/deep/circle").symlink_to("..")
    found = map(Pictures([Input("images", "p")], numbered=True).find, ["42", "0", "7"])
    assert list(found) == [(0, "COCO_val2014_000042.JPG"), (0, "deep/0.png"), None]
    Path("p/42.png").touch()
    with pytest.raises(InputError, match="several files for picture 42"):
        Pictures([Input("images", "p")], numbered=True).find("42")


@pytest.mark.parametrize("place", ["photos", "photos.zip", "photos.zip/photos"])
def test_pictures_are_found_by_the_names_that_people_type(place):
    for name in ("cats/1.jpg", "dogs/1.jpg", "Cafe\u0301 #2.PNG", "a.b.jpg", "__MACOSX/a.b.jpg"):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_text(name)
    shutil.make_archive("photos", "zip", base_dir="photos")
    pictures = Pictures([Input("images", place)])
    typed = {
        "cats/1.jpg": "cats/1.jpg",
        "./photos/dogs/1.JPG": "dogs/1.jpg",
        "café #2": "Cafe\u0301 #2.PNG",
        "a.b": "a.b.jpg",
    }
    files = [pictures.find(name) for name in typed]
    contents = map(pictures.read, files, pictures.keys(files))
    assert [content.decode() for content in contents] == list(typed.values())
    assert [pictures.find(name) for name in ("cows/1.jpg", "b.jpg", "../photos.zip")] == [None] * 3
    with pytest.raises(InputError, match=r"several files for picture 1\.jpg"):
        pictures.find("1.jpg")


def test_an_overwrite_that_keeps_size_and_time_is_noticed(monkeypatch):
    monkeypatch.setattr(hashes, "SETTLING_NS", 0)
    file = Path("file")
    file.write_text("abc")
    stat, (before,) = file.stat(), hashes.hash_files([file], "test")
    assert before.startswith("ba7816bf")
    while file.stat().st_ctime_ns == stat.st_ctime_ns:
        file.write_text("abd")
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert hashes.hash_files([file], "test") != [before]


@pytest.mark.parametrize("seed", range(20))
def test_the_demos_answers_are_true_of_its_pixels(seed):
    random = Random(seed)
    scene = compose_scene(random)
    pixels = np.asarray(decode_picture(draw_png(scene, random))).astype(float)
    seen = []
    for shape in scene.shapes:
        x, y, side, _ = shape.box_xywh
        centre = pixels[shape.y, shape.x]
        filled = (pixels[y : y + side, x : x + side] == centre).all(-1).mean()
        form = "square" if filled > 0.9 else "circle" if filled > 0.65 else "triangle"
        colour = min(COLOURS_RGB, key=lambda name: np.abs(COLOURS_RGB[name] - centre).sum())
        seen.append({"colour": colour, "form": form, "x": shape.x, "y": shape.y})

    for question in ask_about(scene, random):
        words = re.findall(r"[a-z]+", question.text.lower().replace("s are", " are"))
        named = [[s for s in seen if word in (s["colour"], s["form"])] for word in words]
        subjects = [
            n
            for n, w in zip(named, words, strict=True)
            if w in (*COLOURS_RGB, "circle", "square", "triangle")
        ]
        axis = "x" if re.search("left|right", question.text) else "y"
        sign = 1 if re.search("left|top|above", question.text) else -1
        matching = [s for s in seen if all(s in subject for subject in subjects)]
        if question.question_type == "is the":
            truth = "yes" if sign * subjects[0][0][axis] < sign * subjects[1][0][axis] else "no"
        elif question.question_type == "is there":
            truth = "yes" if matching else "no"
        elif question.question_type == "how many":
            truth = str(len(matching))
        else:
            truth = min(matching, key=lambda s: sign * s[axis])[
                "colour" if "color" in words else "form"
            ]
        assert question.answer == truth, question
        assert len(simulate_answers(question, random)) == 10
