"""vqa compare"""

import json
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pyarrow as pa

from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError, printable
from vqa_pipeline.evaluation.comparison import (
    Difference,
    difference,
    differences_by,
    pair_up,
    scored_answers,
)
from vqa_pipeline.extractors.settings import SOURCES
from vqa_pipeline.io.files import decode_json, write_bytes
from vqa_pipeline.io.parquet import decode_table
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import leaves, parse_yaml
from vqa_pipeline.pipeline.dvc_api import read_at, recorded_stages
from vqa_pipeline.reports.drawing import data_address, fit
from vqa_pipeline.reports.gallery import SIDE, Gallery, human_answers, varied
from vqa_pipeline.reports.rendering import render

SHOWN_EACH_WAY = 8
OUR_PAGE = b'<body class="vqa">'


class Revision:
    def __init__(self, name: str) -> None:
        self.name = name
        recorded_stages(name)
        self.params = parse_yaml(read_at(name, "params.yaml"), f"params.yaml of {name}")
        self.scores = decode_json(read_at(name, "metrics/accuracy.json"), dict, name)
        if not self.scores:
            raise InputError(f"{name} has no score: its evaluate.split is null")

    def reads(self, key: str) -> bool:
        """False for a parameter of some other model than this revision's."""
        section, _, name = key.partition(".")
        name = "options" if name.startswith("options") else name
        return section != "model" or ModelSettings.read(self.params).reads(name)

    def table(self, path: str) -> pa.Table:
        return decode_table(read_at(self.name, path), Path(path))

    def answers(self) -> pd.DataFrame:
        split, rule = self.params["evaluate"]["split"], self.params["evaluate"]["rule"]
        results = self.table(f"data/results/{split}.parquet")
        return scored_answers(results, self.table("data/tables/answers.parquet"), split, rule)


def compare(first_name: str, second_name: str, page: Path, as_json: bool) -> None:
    if page.suffix != ".html":
        raise InputError(f"--page ({page}) must end in .html")
    if page.exists() and OUR_PAGE not in page.read_bytes():
        raise InputError(
            f"--page would overwrite {page}, which is not a comparison; name a new file"
        )
    first, second = Revision(first_name), Revision(second_name)
    for key in ("split", "metric"):
        if first.scores[key] != second.scores[key]:
            raise InputError(f"the two differ in {key}: {first.scores[key]}; {second.scores[key]}")
    paired = pair_up(first.answers(), second.answers())
    overall, by_answer_type = difference(paired), differences_by("answer_type", paired)
    by_question_type = differences_by("question_type", paired)
    old, new = (dict(leaves(revision.params)) for revision in (first, second))
    changes = {
        key: (old.get(key), new.get(key))
        for key in old | new
        if old.get(key) != new.get(key) and (first.reads(key) or second.reads(key))
    }

    gain = paired["second_accuracy"] - paired["accuracy"]
    gallery = Gallery(
        second.table("data/images/pictures.parquet"),
        DatasetSettings.read(second.params),
        SOURCES[second.scores["features"]].reads_pictures,
    )

    def examples(rows: pd.DataFrame) -> list[dict[str, object]]:
        chosen = varied(rows, SHOWN_EACH_WAY)
        for row in chosen:
            picture = gallery.picture(row["image_id"])
            row |= {
                "people": human_answers(row),
                "picture": picture and data_address(fit(picture, SIDE)),
            }
        return chosen

    rows = {"overall": overall} | {f"  {name}": one for name, one in by_answer_type.items()}
    html = render(
        "comparison.html",
        first=first_name,
        second=second_name,
        scores=second.scores,
        changes=changes,
        overall=overall,
        tables={"By answer type": by_answer_type, "By question type": by_question_type},
        better=(int((gain > 0).sum()), examples(paired[gain > 0])),
        worse=(int((gain < 0).sum()), examples(paired[gain < 0])),
    )
    write_bytes(page, html.encode())

    if as_json:
        tables = {"by_answer_type": by_answer_type, "by_question_type": by_question_type}
        content = {"first": first_name, "second": second_name, "overall": overall} | tables
        print(json.dumps(content | {"parameters": changes}, indent=2, default=asdict))
        return
    print(f"A is {first_name} and B is {second_name}, on {second.scores['split']}")
    for key, (before, after) in changes.items():
        print(printable(f"  {key}: {before} -> {after}"))
    width = max(map(len, rows))
    print(f"{'':{width}}       A       B   B - A  95% interval")
    for name, one in rows.items():
        print(
            printable(f"{name:{width}}  {one.first:6.2f}  {one.second:6.2f}  {_with_interval(one)}")
        )
    verdict = "excludes" if overall.is_clear else "includes"
    print(f"The interval {verdict} zero. It covers the choice of pictures, not of training seed.")
    print(f"The questions on which they disagree are in {page}")


def _with_interval(one: Difference) -> str:
    interval = "{:+.2f} to {:+.2f}".format(*one.interval) if one.interval else "one picture"
    return f"{one.difference:+6.2f}  {interval}"
