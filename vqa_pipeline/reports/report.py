"""The report of one run: a single HTML file that needs nothing else."""

from typing import Any

import pandas as pd
import pyarrow as pa

from vqa_pipeline.evaluation.accuracy import percent
from vqa_pipeline.evaluation.answerer import Answerer, Prediction, Seen
from vqa_pipeline.reports.charts import line_chart
from vqa_pipeline.reports.drawing import data_address, draw_attention
from vqa_pipeline.reports.gallery import SIDE, Gallery, human_answers, varied
from vqa_pipeline.reports.rendering import render

SHOWN_OF_EACH_KIND, CONFUSIONS, QUESTIONS_WATCHED = 8, 12, 128


def make_report(
    answerer: Answerer,
    seen: Seen,
    answers: pd.DataFrame,
    scores: dict[str, Any],
    curve: pd.DataFrame,
    gallery: Gallery,
) -> str:
    """`answers` is a result table, which is scored unless `scores` is empty."""

    def asked(rows: pd.DataFrame) -> pa.Table:
        return pa.table({name: rows[name].tolist() for name in ("question", "image_id")})

    parts: dict[str, Any] = {"galleries": {}, "usage": None, "confusions": [], "types": []}
    if scores:
        parts |= {"confusions": _confusions(answers), "types": _by_question_type(answers)}
    if len(own := answers[answers["image_id"].isin(list(seen))]):
        kinds = {"Answers": own}
        if scores:
            right, wrong = own[own["accuracy"] > 0.5], own[own["accuracy"] <= 0.5]
            kinds = {"Right answers": right, "Wrong answers": wrong}
        for title, rows in kinds.items():
            if len(rows):
                chosen = varied(rows, SHOWN_OF_EACH_KIND)
                _illustrate(
                    chosen, answerer.explain(asked(pd.DataFrame(chosen)), seen, 1), seen, gallery
                )
                parts["galleries"][title] = (len(rows), chosen)
        watched = own.sample(min(QUESTIONS_WATCHED, len(own)), random_state=0)
        parts["usage"] = answerer.usage(asked(watched), seen)
    charts = {
        title: line_chart({"": curve.set_index("epoch")[column]})
        for title, column in (("Training loss", "loss"), ("Accuracy on val", "val_accuracy"))
        if curve[column].notna().all()
    }
    return render("report.html", answerer=answerer, scores=scores, charts=charts, **parts)


def _illustrate(
    rows: list[dict[str, Any]], predictions: list[Prediction], seen: Seen, gallery: Gallery
) -> None:
    for row, prediction in zip(rows, predictions, strict=True):
        picture, whole = gallery.picture(row["image_id"]), seen[row["image_id"]]
        row |= {"prediction": prediction, "people": human_answers(row), "picture": None}
        size = picture.size if picture and not prediction.regions else (whole.width, whole.height)
        if picture or prediction.regions:
            row["picture"] = data_address(draw_attention(picture, size, prediction.regions, SIDE))


def _confusions(answers: pd.DataFrame) -> list[tuple[str, str, int]]:
    pairs = answers[answers["accuracy"] == 0].groupby(["main_answer", "answer"]).size()
    commonest = pairs.sort_values(ascending=False, kind="stable")[:CONFUSIONS]
    return [(*pair, count) for pair, count in commonest.items()]


def _by_question_type(answers: pd.DataFrame) -> list[tuple[str, int, float]]:
    groups = answers.groupby("question_type")["accuracy"]
    rows = [(str(name), len(group), percent(group.to_numpy())) for name, group in groups]
    return sorted(rows, key=lambda row: -row[1])
