"""From a user's table to the credit that an answer earns."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.question_only import question_only
from vqa_pipeline.io.parquet import in_splits
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import compose, write_params
from vqa_pipeline.pipeline.scaffold import init_workspace, update_workspace
from vqa_pipeline.text.answers import count_answers, soft_scores
from vqa_pipeline.text.normalise import fold

FORMATS = {
    "csv": lambda frame, name: frame.to_csv(name, index=False),
    "json": lambda frame, name: frame.to_json(name, orient="records"),
    "parquet": lambda frame, name: frame.to_parquet(name),
}


def save(name, **columns):
    frame = pd.DataFrame(columns)
    FORMATS[name.rpartition(".")[2]](
        pd.DataFrame({"image": "a", "question": "q"} | dict(frame)), name
    )
    return name


def tables_of(name, *assignments):
    own = ["root=.", f"train.questions={name}", "holdout=0", *assignments]
    tables = read_dataset(DatasetSettings.read(compose("table", [f"dataset.{a}" for a in own])))
    asked, table = tables["questions"], tables["answers"]
    return table.append_column("question", asked["question"]).append_column(
        "choices", asked["choices"]
    )


def credit(table, *predictions):
    """The same by the metric and by the training targets."""
    earned = Scorer(table, literal=True).each(predictions).tolist()
    listed = list(count_answers(table, True))
    for row, (ids, scores) in enumerate(zip(*soft_scores(table, listed, True), strict=True)):
        for answer, score in zip(ids.as_py(), scores.as_py(), strict=True):
            by_metric = Scorer(table, literal=True).each([listed[answer]] * len(table))[row]
            assert score == pytest.approx(by_metric)
    return earned


@pytest.mark.parametrize("floats", FORMATS)
@pytest.mark.parametrize("whole", FORMATS)
def test_equal_numbers_match_whatever_wrote_them(floats, whole):
    train = save(f"train.{floats}", answer=[1.0, 20.0, 0.0, 2.5, 1e-5])
    test = save(f"test.{whole}", answer=["1", "20", "-0", "2.50", "0.00001"])
    table = tables_of(train, f"test.questions={test}")
    learned = list(count_answers(in_splits(table, ["train"], ""), True))
    assert learned == ["1", "20", "0", "2.5", "0.00001"]
    assert credit(in_splits(table, ["test"], ""), *learned) == [1] * 5
    assert table["answer_type"].to_pylist()[:2] == ["number"] * 2


@given(st.decimals(-(10**20), 10**20, places=6), st.decimals(-9, 9, places=1))
def test_numbers_match_only_if_they_are_equal(one, other):
    assert fold(f"{one:.6f}") == fold(f"{one:.9f}")
    assert (fold(f"{one:f}") == fold(f"{other:f}")) == (one == other)


@pytest.mark.parametrize("code", ["007", "007.0", "1.2.0", "1,000", "1e5", "-", "10", "100"])
def test_what_is_no_plain_number_stays_itself(code):
    assert fold(code) == code


@pytest.mark.parametrize(
    ("kind", "earned", "metric"),
    [
        ("alternatives", [1, 1], "exact match"),
        ("votes", [1, 0.25], "VQA accuracy, answers as written"),
    ],
)
def test_a_fourth_alternative_costs_nothing_and_a_fourth_vote_counts(kind, earned, metric):
    name = save("t.csv", answer=["pine#fir#timber", "pine#fir#timber#wood"])
    table = tables_of(name, "columns.answer_separator=#", f"columns.several_answers={kind}")
    assert (credit(table, "pine", "pine"), Scorer(table, literal=True).name) == (earned, metric)


@pytest.mark.parametrize(
    ("name", "answers"),
    [("t.csv", ["red, black", "Black,red"]), ("t.json", [["red", "black"]] * 2)],
)
def test_a_set_needs_all_its_members_in_any_order(name, answers):
    table = tables_of(save(name, answer=answers), "columns.several_answers=set")
    assert list(count_answers(table, True)) == ["black, red"]
    assert credit(table, "red", "red, black, white") == [0, 0]
    assert credit(table, "black, red", "red, black") == [1, 1]


@pytest.mark.parametrize("name", ["t.json", "t.parquet"])
def test_a_string_of_numbers_is_one_answer_where_the_format_has_lists(name):
    table = tables_of(save(name, answer=["[4, 9, 4, 4, 7, 4]", "[1, 4, 8]"]))
    assert credit(table, "4", "[1, 4, 8]") == [0, 1]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_list_of_numbers_is_a_box_or_votes_only_as_the_parameter_says(suffix):
    name = save(f"t.{suffix}", answer=[[4, 9, 4, 4], [0, 1, 2]])
    with pytest.raises(InputError, match=r"several_answers to votes .* alternatives .* set .* one"):
        tables_of(name)
    assert credit(tables_of(name, "columns.several_answers=one"), "4", "[0, 1, 2]") == [0, 1]
    votes = tables_of(name, "columns.several_answers=votes")
    assert credit(votes, "4", "1") == pytest.approx([0.75, 1])


def test_an_interval_is_never_taken_for_two_votes():
    with pytest.raises(InputError, match=r"line 2: \[0, 1\] may be two votes or an interval"):
        tables_of(save("t.csv", answer=["[0, 1]"]), "columns.several_answers=votes")


def test_a_params_yaml_from_before_the_parameter_still_means_votes():
    init_workspace(Path(), "table", ())
    params = read_yaml(PARAMS)
    assert params["dataset"]["columns"].pop("several_answers") is None
    write_params(PARAMS, params)
    assert DatasetSettings.read().columns.several_answers == "votes"
    update_workspace(Path())
    assert read_yaml(PARAMS)["dataset"]["columns"]["several_answers"] == "votes"


def test_answers_that_all_agree_need_no_parameter():
    assert credit(
        tables_of(save("t.json", answer=[["Yes", "yes"], ["1", "1.0"] * 3])), "yes", "1"
    ) == [1, 1]


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        ("t.csv", ["00731", "731", "q-7"], ["00731", "731", "q-7"]),
        ("t.json", ["731", "912"], ["731", "912"]),
        ("t.json", [731, 912], [731, 912]),
        ("t.csv", [731, 0], [731, 0]),
        ("t.csv", [10**19, 1], [str(10**19), "1"]),
    ],
)
def test_ids_stay_as_written(name, written, read):
    save(name, id=written, answer="x")
    assert tables_of(name, "columns.question_id=id")["question_id"].to_pylist() == read


def test_one_file_of_text_ids_makes_all_text():
    names = save("a.csv", id=[7], answer="x"), save("b.csv", id=["07"], answer="x")
    table = tables_of(names[0], f"test.questions={names[1]}", "columns.question_id=id")
    assert table["question_id"].to_pylist() == ["7", "07"]


def test_question_only_reads_new_wordings_and_keeps_to_the_candidates():
    taught = {"What colour is the cat?": "black", "How many cats?": "2", "How many dogs?": "2"}
    taught |= {"What colour is the grass?": "green", "Is it raining?": "no"}
    training = tables_of(save("a.csv", question=list(taught), answer=list(taught.values())))
    asked = ["How many emus are there?", "What colour is that grass?", "Is it late?", "?"]
    asked = tables_of(save("b.csv", question=asked, answer="x"))
    assert question_only(training, asked, True) == ["2", "green", "no", "2"]
    asked = asked.drop_columns("choices").append_column("choices", [[["emu", "Black"]] * 4])
    assert question_only(training, asked, True)[1] == "Black"


def test_on_slake_question_only_is_at_least_the_usual_answer_to_the_same_question(reference):
    for name in ("train", "validate"):
        Path(f"{name}.json").write_text(json.dumps(english_slake(reference, name)))
    table = tables_of("train.json", "val.questions=validate.json", "columns.image=img_name")
    train, val = (in_splits(table, [split], "") for split in ("train", "val"))
    usual = train.to_pandas().groupby("question")["main_answer"].agg(lambda some: some.mode()[0])
    looked_up = [usual.get(question, "no") for question in val["question"].to_pylist()]
    scorer = Scorer(val, literal=True)
    assert 50 < scorer.overall(looked_up) <= scorer.overall(question_only(train, val, True)) < 65


def english_slake(reference, name):
    rows = json.loads((reference / f"data/slake/{name}.json").read_text())
    return [row for row in rows if row["q_lang"] == "en" and row["answer"]]
