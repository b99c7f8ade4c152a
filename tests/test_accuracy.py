import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from vqa_pipeline.cli.app import app
from vqa_pipeline.datasets.vqa import read_results
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.accuracy import Scorer, percent
from vqa_pipeline.io.resources import Input


@pytest.mark.parametrize("rule", [2021, 2016])
@pytest.mark.parametrize("model", ["vqa_baseline", "vggpt2", "gpt2"])
def test_every_value_of_the_official_script(reference, model, rule):
    folder = reference / "data/vqa2-eval-golden"
    expected = json.loads((folder / "expected_scores.json").read_text())[f"official_{rule}"][model]
    files = [
        str(folder / "v2_mscoco_val2014_annotations.json"),
        str(folder / f"{model}_results.json"),
    ]
    output = CliRunner().invoke(app, ["score", *files, "--rule", str(rule), "--json"]).stdout
    assert json.loads(output) == {
        "split": "val2014",
        "metric": f"VQA accuracy, {rule} rule",
        "questions": 1246,
        "overall": expected["overall"],
        "by_answer_type": expected["perAnswerType"],
        "by_question_type": expected["perQuestionType"],
    }
    table, predictions = read_results(*(Input("file", file) for file in files))
    each = (100 * Scorer(table, rule).each(predictions)).round(2)
    ids = map(str, table["question_id"].to_pylist())
    assert dict(zip(ids, each, strict=True)) == expected["perQuestion"]


@pytest.mark.parametrize(
    ("humans", "prediction", "current", "older"),
    [
        (["yes"] * 10, "Yes!", 0, 100),
        (["yes"] * 9 + ["yes\n"], " yes\t", 100, 100),
        (["yes"] * 9 + ["no"], "Yes!", 100, 100),
        (["none"] * 9 + ["1"], "none", 100, 0),
        (["t-shirt"] * 10, "t-shirt", 100, 0),
        (["t-shirt"] * 3 + ["top"] * 7, "t shirt", 90, 90),
        (["cat"] + ["dog"] * 9, "cat", 30, 30),
    ],
)
def test_where_the_two_rules_differ(humans, prediction, current, older):
    table = pa.table({"answers": [humans]})
    assert [Scorer(table, rule).overall([prediction]) for rule in (2021, 2016)] == [current, older]


def test_exact_match_ignores_case_and_spacing_but_no_sign():
    scorer = Scorer(
        pa.table({"answers": [["Left  lung"], ["-5"], ["CT", "CT scan"]]}), literal=True
    )
    assert scorer.each(["left lung", "5", "ct scan"]).tolist() == [1, 0, 1]
    assert scorer.name == "exact match"


def test_a_tables_unanimous_answers_match_in_any_letter_case():
    scorer = Scorer(pa.table({"answers": [["Yes"] * 5, ["C++"] * 5]}), literal=True)
    assert scorer.each(["yes", "c"]).tolist() == [1, 0]


def test_exact_ties_round_up_as_in_python_2():
    assert percent(np.array([1.0] + [0.0] * 31)) == 3.13


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([(1, "a")], r"results \(r.json\) lacks the question_id 2 of"),
        ([(1, "a"), (2, "a"), (3, "a")], r"annotations \(a.json\) lacks the question_id 3"),
        ([(1, "a"), (2, "a"), (2, "b")], "repeats the question_id 2"),
        ([(1, "a"), (2, 2)], r"Expected `str`, got `int` - at `\$\[1\].answer`"),
        ([], "holds no questions"),
    ],
)
def test_a_result_file_must_answer_each_question_once(results, message):
    types = {"answer_type": "other", "question_type": "what", "multiple_choice_answer": "a"}
    records = [
        {"question_id": n, "image_id": 1, "answers": [{"answer": "a"}] * 10, **types}
        for n in (1, 2)
    ]
    Path("a.json").write_text(json.dumps({"annotations": records}))
    Path("r.json").write_text(json.dumps([{"question_id": n, "answer": a} for n, a in results]))
    with pytest.raises(InputError, match=message):
        read_results(Input("annotations", "a.json"), Input("results", "r.json"))
