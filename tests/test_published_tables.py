"""DAQUAR and SLAKE, read from their own files."""

from collections import Counter
from pathlib import Path

import pytest

from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.datasets.table.published import daquar
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.contamination import parts_that_saw
from vqa_pipeline.io.resources import Input
from vqa_pipeline.pipeline.presets import compose


def tables_of(preset, *changes):
    assignments = [f"dataset.{change}" for change in ("holdout=0", *changes)]
    return read_dataset(DatasetSettings.read(compose(preset, assignments)))


@pytest.mark.parametrize(
    ("preset", "layout", "counts"),
    [  # as their papers give them, but for one SLAKE question that has no answer
        ("daquar", "daquar", {"train": 6795, "test": 5673}),
        ("daquar", "daquar_single", {"train": 6149, "test": 5076}),
        ("slake", "slake", {"train": 4918, "val": 1053, "test": 1061}),
    ],
)
def test_the_published_files_give_the_published_counts(reference, preset, layout, counts):
    asked = tables_of(preset, f"root={reference}/data/{preset}", f"format={layout}")["questions"]
    asked = asked.to_pandas()
    assert Counter(asked["split"]) == counts
    assert asked.groupby("image_id")["split"].nunique().max() == 1
    assert not asked["question"].str.contains("image[0-9]").any()


def read(text):
    Path("qa.txt").write_bytes(text.encode())
    return [row for _, row in daquar(Input("file", "qa.txt"), single_words=False).rows]


def test_a_question_loses_its_pictures_name():
    text = "\ufeffwhat is red in the image3 ?\r\nbook, pen\r\n\r\nwho is it in th eimage99 ?\r\nman"
    assert read(text) == [["image3", "what is red?", "book, pen"], ["image99", "who is it?", "man"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("what in image1 ?\nwhat in image2 ?\ndesk\n", "line 1, is a question with no answer"),
        ("what in image1 ?\ndesk\nwhat in image2 ?\n", "line 3, is a question with no answer"),
        ("what in image1 ?\ndesk\nchair\n", "line 3, should be a question"),
    ],
)
def test_a_lost_line_shifts_no_answer(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "is_coco"),
    [("COCO_val2014_000000000042.jpg", True), ("000000000042.jpg", True), ("0042.jpg", False)],
)
def test_cocos_pictures_are_known_to_have_been_seen_by_blip(name, is_coco):
    Path("questions.csv").write_text(f"image,question,answer\n{name},What?,cat\n")
    answers = tables_of("table", "root=.")["answers"]
    parts = {"google/siglip2-base-patch16-224": "a", "Salesforce/blip-vqa-base": "b"}
    assert parts_that_saw(answers, parts) == ["Salesforce/blip-vqa-base"] * is_coco
