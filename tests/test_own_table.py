import datetime
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.pipeline.presets import compose

HEADER = ["image", "question", "answer"]
ROWS = [
    ["a.jpg", 'Is it "red", or café-coloured?', "NA"],
    ["b.jpg", "Which agent; which code?", "007"],
    ["c.jpg", "How many?", "2"],
]
CLEAN = pd.DataFrame(ROWS, columns=HEADER)


def read(name, *assignments, preset="table"):
    own = ["dataset.root=.", f"dataset.train.questions={name}", "dataset.holdout=0"]
    changes = own + [f"dataset.{assignment}" for assignment in assignments]
    tables = read_dataset(DatasetSettings.read(compose(preset, changes)))
    table = tables["questions"].to_pandas().assign(**tables["answers"].to_pandas())
    return table.assign(answers=table.answers.map(list))


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return book


def written(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))


FORMS = {
    "plain.csv": lambda name: CLEAN.to_csv(name, index=False),
    "indexed.csv.gz": CLEAN.to_csv,
    "zipped.csv.zip": CLEAN.to_csv,
    "tabs.tsv": lambda name: CLEAN.to_csv(name, sep="\t", index=False),
    "excel.txt": lambda name: CLEAN.to_csv(name, sep="\t", index=False, encoding="utf-16"),
    "WINDOWS.CSV": lambda name: written(
        name,
        "sep=;\r\nMy questions;;\r\n;;\r\n"
        + CLEAN.rename(columns=lambda c: f" {c.upper()} ").to_csv(
            sep=";", index=False, lineterminator=";\r\n\r\n"
        ),
        "utf-8-sig",
    ),
    "list.json": lambda name: CLEAN.to_json(name, orient="records"),
    "wrapped.json": lambda name: written(
        name, json.dumps({"v": 1, "data": CLEAN.to_dict("records")})
    ),
    "lines.jsonl": lambda name: CLEAN.to_json(name, orient="records", lines=True),
    "table.parquet": CLEAN.to_parquet,
    "book.xlsx": lambda name: workbook(
        [["Notes"]], [["My questions"], [], HEADER, *ROWS[:2], [], ["c.jpg", "How many?", 2.0]]
    ).save(name),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_reads_alike(name):
    FORMS[name](name)
    table = read(name)
    assert table[["image_id", "question", "main_answer"]].to_numpy().tolist() == ROWS
    assert table.answers.tolist() == [["NA"], ["007"], ["2"]]
    assert table.question_id.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "text", "assignments"),
    [
        ("t.csv", "image,question,Answer 1,Answer 2,Answer 3,Answer 4\na,q,x,y,y,", []),
        ("t.csv", "image,question,answer,answer,answer.2\na,q,x,y,y", []),
        ("t.csv", "image,question,answers\na,q,x | y|y", ["columns.answer_separator='|'"]),
        ("t.csv", "image,question,answers\na,q,\"['x', 'y', 'y']\"", []),
        ("t.json", '[{"image": "a", "question": "q", "answers": ["x", "y", {"answer": "y"}]}]', []),
        (
            "t.csv",
            "Foto,Frage,A,B,C\na,q,x,y,y",
            ["columns.image=foto", "columns.question=Frage", "columns.answers=[A, B, C]"],
        ),
    ],
)
def test_several_answers(name, text, assignments):
    written(name, text)
    with pytest.raises(InputError, match=r"several answers \(x, y, y\). Set .*several_answers"):
        read(name, *assignments)
    table = read(name, *assignments, "columns.several_answers=votes")
    assert (table.answers[0], table.main_answer[0]) == (["x", "y", "y"], "y")


def test_splits_types_and_ids_come_from_their_columns():
    written(
        "t.csv",
        "id,image,question,answer,Split,Answer Type\n"
        "7,a,q,x,Training,OPEN\n8,b,q,y,dev,CLOSED \n9,c,q,,test,",
    )
    table = read("t.csv", "columns.question_id=id", "holdout=0.5")
    assert table.split.tolist() == ["train", "val", "test"]
    assert table.question_id.tolist() == [7, 8, 9]
    assert table.answer_type[:2].tolist() == ["open", "closed"]


def test_with_no_split_whole_pictures_are_held_out_and_stay_so():
    def held_out(pictures):
        rows = (f"{n}.jpg,q,x\n" for n in 3 * list(range(pictures)))
        written("t.csv", "image,question,answer\n" + "".join(rows))
        table = read("t.csv", "holdout=0.2")
        assert table.groupby("image_id").split.nunique().max() == 1
        return set(table.image_id[table.split == "val"])

    assert len(held_out(100)) == 20
    assert len(held_out(100) - held_out(101)) <= 1


def test_pictures_of_one_name_in_two_folders_stay_apart():
    written("t.csv", "image,question,answer\n1.jpg,q,x")
    assert read("t.csv", "val.questions=t.csv", "val.images=other").image_id.is_unique
    written("t.csv", "image,question,answer,split\n1.jpg,q,x,train\n1.jpg,q,x,val")
    assert read("t.csv", "val.images=other").image_id.is_unique


def test_a_picture_spelled_in_several_ways_is_held_out_whole():
    rows = (f"{name.format(n)},q,x\n" for n in range(9) for name in ("{}.jpg", "./{}.JPG", "{}"))
    written("t.csv", "image,question,answer\n" + "".join(rows))
    splits = read("t.csv", "holdout=0.5").split.to_numpy().reshape(9, 3)
    assert (splits == splits[:, :1]).all()


@pytest.mark.parametrize("questions", [['"Stop" is where?', "q"], ['"Is it', 'over 12"']])
def test_quotes_are_text_in_a_plain_tsv(questions):
    written("t.tsv", "image\tquestion\tanswer\n" + "".join(f"a\t{q}\tx\n" for q in questions))
    assert read("t.tsv").question.tolist() == questions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no column image"),
        (
            "photo;question;answer\na;q;x",
            "columns are photo, question, answer; name .*columns.image",
        ),
        ("image,question\na,q", "has no column answers"),
        (
            "image,picture,question,answer\na,b,q,x",
            r"several columns for the image \(image, picture",
        ),
        ("image,question,answer\n", "holds no questions"),
        ("image,question,answer\na,red, or blue?,red", "line 2, has more fields"),
        ('image,question,answer\na,"q,x\nb,q,y', "line 2, is wrongly quoted"),
        ("image,question,answer\na,q,x\n\nb,q,", "line 4: there is no answer"),
        ("image,question,answer,answer\na,q,x,\na,red, or blue?,red,", "line 3, has more fields"),
        ("image,question,answer\n,q,x", "line 2: there is no image"),
        ("image,question,answer,split\na,q,x,tran", "line 2: the split is 'tran'"),
        ("image,question,answers\na,q,['x' 'y']", "line 2: the cell .* must be a list"),
        ("image,question,answer\na,café?,x", "line 2, is not UTF-8"),
    ],
)
def test_a_faulty_table_is_explained(text, message):
    written("t.csv", text, "cp1252")
    with pytest.raises(InputError, match=rf"dataset.train.questions \(t.csv\).*{message}"):
        read("t.csv")


@pytest.mark.parametrize(
    ("value", "number_format"), [(7, "000"), (0.5, "0%"), (datetime.date(2020, 1, 2), "d-mmm")]
)
def test_a_cell_that_shows_something_other_than_it_holds_is_refused(value, number_format):
    book = workbook([HEADER, ["a", "q", value]])
    book.worksheets[1]["C2"].number_format = number_format
    book.save("t.xlsx")
    with pytest.raises(InputError, match=f"row 2: .* in the format {number_format}"):
        read("t.xlsx")


def test_vqa_cp_lists_and_multiple_choice():
    ids = {"question_id": 1, "image_id": 9, "coco_split": "val2014"}
    types = {"answer_type": "other", "question_type": "what", "multiple_choice_answer": "x"}
    written("q.json", json.dumps([ids | {"question": "q", "multiple_choices": ["x", "y"]}]))
    written("a.json", json.dumps([ids | types | {"answers": [{"answer": "x"}] * 10}]))
    table = read("q.json", "train.annotations=a.json", "test.questions=null", preset="vqa-cp2")
    assert (table.image_id[0], list(table.choices[0]), len(table.answers[0])) == (
        "9",
        ["x", "y"],
        10,
    )


def test_vizwiz():
    asked = {"image": "VizWiz_train_00000000.jpg", "question": "What is it?"}
    answers = [
        {"answer": text, "answer_confidence": "yes"} for text in ["tea"] + ["unanswerable"] * 9
    ]
    written("train.json", json.dumps([asked | {"answers": answers, "answer_type": "unanswerable"}]))
    written("test.json", json.dumps([asked]))
    table = read("train.json", "val.questions=null", "test.questions=test.json", preset="vizwiz")
    assert (table.main_answer[0], table.answer_type[0]) == ("unanswerable", "unanswerable")
    assert (table.image_id[1], table.answers[1]) == (asked["image"], [])


def test_visual_genome_alone(reference):
    file = reference / "data/visual-genome-qa/question_answers.json"
    table = read(file, "holdout=0.5", preset="visual-genome")
    assert table.main_answer[:3].tolist() == ["sailboats", "in room", "purple"]
    assert sorted(table.groupby("split").image_id.unique().map(list)) == [["4"], ["5"]]
