"""Reading captions, splitting them, and scoring them."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from vqa_pipeline.captioning.dataset import caption_tables
from vqa_pipeline.captioning.held_out import pictures_to_leave_out
from vqa_pipeline.captioning.metrics import CaptionScorer
from vqa_pipeline.captioning.settings import CaptionSettings
from vqa_pipeline.datasets.captions import Caption, read_captions, read_descriptions
from vqa_pipeline.datasets.image_index import with_keys
from vqa_pipeline.datasets.schema import PICTURES
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.text.treebank import treebank_words

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
CAPTIONS = [("a.jpg", "A cat, asleep."), ("a.jpg", "Un café"), ("sub/b.png", "NA")]
TABLE = CaptionSettings.read(compose("caption-table"))


def read(name, content=None):
    if content is not None:
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_captions(Input("captions", name))


@pytest.fixture(scope="module")
def known(reference):
    folder = reference / "data/coco-caption-eval"
    references = defaultdict(list)
    for caption in read_captions(Input("captions", str(folder / "captions_val2014.json"))):
        references[caption.number].append(caption.text)
    results = json.loads((folder / "captions_val2014_fakecap_results.json").read_text())
    return [references[one["image_id"]] for one in results], [one["caption"] for one in results]


def test_the_metrics_give_the_official_values_from_raw_captions(known):
    assert CaptionScorer(known[0], meteor=False).scores(known[1]) == {
        "bleu_1": 0.579400,
        "bleu_2": 0.404391,
        "bleu_3": 0.278536,
        "bleu_4": 0.190829,
        "rouge_l": 0.396253,
        "cider": 0.599791,
    }


@needs_java
def test_meteor_gives_the_published_value(known):
    assert round(CaptionScorer(known[0], meteor=True).scores(known[1])["meteor"], 3) == 0.195


def test_a_java_that_fails_is_named_and_does_not_hang(tmp_path, monkeypatch):
    (tmp_path / "java").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="METEOR's Java program failed"):
        CaptionScorer([["a cat"]], meteor=True).scores(["a cat"])


@needs_java
def test_words_are_those_of_stanfords_tokeniser(reference):
    texts = [
        one.text for one in read(str(reference / "data/coco-captions-256/captions_val2014.json"))
    ]
    texts += [
        "It isn't 3:30 o'clock (yet) on \"Main St.\" in the U.S. today",
        "AT&T, salt&pepper, $1,000.50",
    ]
    expected = PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
    assert [" ".join(treebank_words(text)) for text in texts] == expected


@given(st.text())
def test_any_text_gives_words_that_a_line_of_meteors_input_can_hold(text):
    line = " ".join(words := treebank_words(text))
    assert line.split() == words
    assert "||" not in line


def test_every_format_gives_the_same_captions():
    frame, numbers = (
        pd.DataFrame(CAPTIONS, columns=["Image", "Caption"]),
        {"a.jpg": 7, "sub/b.png": 8},
    )
    frame.to_csv("windows.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n", index=False)
    frame.to_csv("flickr.txt", index=False)
    frame.to_json("rows.json", orient="records")
    lists = frame.groupby("Image", as_index=False).agg(list)
    lists.to_parquet("lists.parquet")
    lists.to_csv("lists.csv")
    pd.DataFrame(
        [[name, *texts] for name, texts in lists.values],
        columns=["file_name", "caption_1", "caption_2"],
    ).to_excel("wide.xlsx")
    coco = {
        "images": [{"id": number, "file_name": name} for name, number in numbers.items()],
        "annotations": [{"image_id": numbers[name], "caption": text} for name, text in CAPTIONS],
    }
    karpathy = [
        {
            "filename": name,
            "cocoid": numbers[name],
            "imgid": 0,
            "split": split,
            "sentences": [{"raw": text} for text in texts],
        }
        for (name, texts), split in zip(lists.values, ("restval", "test"), strict=True)
    ]
    assert [one.number for one in read("coco.json", coco)] == [7, 7, 8]
    found = [(one.number, one.split) for one in read("karpathy.json", {"images": karpathy})]
    assert found == [(7, "train"), (7, "train"), (8, "test")]
    for file in Path().glob("*.*"):
        assert [one[:2] for one in read(file.name)] == CAPTIONS, file


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "image,label\na.jpg,cat\n",
            "one or more named caption. Its columns are image, label",
        ),
        ("a.csv", "image,caption\na.jpg,\n", "line 2: there is no caption"),
        ("a.csv", "image,caption\na.jpg,A cat, asleep\n", "line 2, has more fields"),
        ("a.csv", "image,caption,split\na.jpg,cat,trian\n", "line 2: the split is 'trian'"),
        ("a.csv", "image,caption\n", "holds no captions"),
        ("a.csv", f"image,caption\na.jpg,{'a' * 10_001}\n", "has over 10,000 characters"),
        (
            "a.json",
            {"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": []}]},
            "`caption`",
        ),
        (
            "a.json",
            {"images": [{"id": 1}], "annotations": [{"image_id": 2, "caption": "a"}]},
            "lacks",
        ),
        ("a.json", {"images": [{"id": 1, "file_name": "a.jpg"}]}, "neither COCO's annotations nor"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_named_with_its_fault(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@given(st.integers(12, 60), st.integers(1, 3), st.integers(1, 3))
def test_splits_are_by_picture_and_as_large_as_asked(count, val, test):
    names = [name for n in range(count) for name in (f"{n}.jpg", f"./{n}.JPG")]
    sample = TABLE.sample.model_copy(update={"val": val, "test": test})
    settings = TABLE.model_copy(update={"holdout": 0.5, "sample": sample})
    table = caption_tables([Caption(name, "a", None, "train") for name in names], settings)[
        "captions"
    ]
    frame = table.to_pandas().assign(picture=lambda rows: rows["image_id"].str.extract(r"(\d+)"))
    assert (frame.groupby("picture")["split"].nunique() == 1).all()
    expected = {"train": count - round(count / 2), "val": val, "test": test}
    assert frame.groupby("split")["picture"].nunique().to_dict() == expected


def test_no_picture_that_is_scored_is_learned_from():
    scored = ["copy.jpg", "bytes.jpg", "COCO_train2014_000000000042.jpg", "x/Cat.PNG", "id.jpg"]
    scored += ["000000000007.jpg", "2017/000000000008.jpg"]
    names = [*scored, "9.jpg", "dog_42.jpg", "COCO_val2014_000000000008.jpg"]
    numbers = [5 if name == "id.jpg" else None for name in names]
    captions = {"split": ["train"] * 9 + ["val"], "image_id": names, "number": numbers}
    pictures = {"image_id": names, "name": names, "key": [*"vbcdefghiv"]}
    described = {
        "name": ["1", "42", "cat.jpg", "5", "COCO_val2014_000000000007.jpg", "9"],
        "key": [*"bwxyzh"],
        "held_out": [True] * 5 + [False],
    }
    assert pictures_to_leave_out(*map(pa.table, (captions, pictures, described)), {}) == scored


def test_both_pipelines_give_one_key_to_a_coco_picture_behind_an_address():
    params = compose("rada-captions")
    keys = [
        with_keys(pa.table([[name], ["train"], [name]], PICTURES), section.read(params), True)[
            "key"
        ]
        for section, name in (
            (DatasetSettings, "9"),
            (CaptionSettings, "COCO_train2014_000000000009.jpg"),
        )
    ]
    assert keys[0] == keys[1]


def test_a_table_has_one_kind_of_caption_column():
    assert read("a.csv", "image,text,caption\na.jpg,STOP,A sign\n") == [Caption("a.jpg", "A sign")]
    flickr = "image_name| comment_number| comment\na.jpg| 0| A sign , red .\n"
    assert read("results.csv", flickr) == [Caption("a.jpg", "A sign , red .")]


def test_descriptions_go_to_the_picture_that_they_name():
    def described(preset, rows, pictures):
        Path("d.csv").write_text(f"image,split,caption\n{rows}")
        settings = DatasetSettings.read(
            compose(preset, ["dataset.root=.", "dataset.descriptions=d.csv"])
        )
        table = pa.table(list(zip(*pictures, strict=True)), PICTURES)
        return read_descriptions(settings, table)["description"].to_pylist()

    rows = "COCO_0042.jpg,val,first\nCOCO_0042.jpg,val,second\n7,val,seven\n"
    assert described("base", rows, [("7", "val", "7"), ("42", "val", "42")]) == ["seven", "first"]
    rows = "1.jpg,val,of val\n1.jpg,train,of train\n2.png,train,png\n2.jpg,train,jpg\nCAT,val,cat\n"
    pictures = [
        (f"val:{n}" if s == "val" else n, s, n)
        for s, n in (("train", "1.jpg"), ("val", "1.jpg"), ("train", "2.jpg"), ("train", "cat.jpg"))
    ]
    assert described("table", rows, pictures) == ["of train", "of val", "jpg", "cat"]
    with pytest.raises(InputError, match=r"no caption of the picture 3\.jpg"):
        described("table", rows, [("3.jpg", "train", "3.jpg")])
