"""The report of one run: a single HTML file that needs nothing else."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from vqa_pipeline.batching.descriptions import describe_pictures
from vqa_pipeline.evaluation.accuracy import percent
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.explain import Prediction, explain
from vqa_pipeline.inference.inspection import Inspection
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.models.settings import MCAN
from vqa_pipeline.reports.charts import line_chart
from vqa_pipeline.reports.drawing import data_address, draw_attention
from vqa_pipeline.reports.gallery import SIDE, Gallery, human_answers, varied
from vqa_pipeline.reports.rendering import render

SHOWN_OF_EACH_KIND, CONFUSIONS, QUESTIONS_WATCHED = 8, 12, 128


def make_report(
    model: SavedModel,
    store: FeatureStore,
    answers: pd.DataFrame | None,
    scores: dict[str, Any],
    curve: pd.DataFrame,
    gallery: Gallery,
    descriptions: Mapping[str, str],
) -> str:
    """`answers` is a result table, which is scored unless `scores` is empty."""

    def explained(rows: pd.DataFrame) -> tuple[list[Prediction], Inspection]:
        ids, settings, described = rows["image_id"].tolist(), model.network.settings, []
        if settings.text == "description":
            described = describe_pictures(ids, settings.descriptions, store, descriptions)
        pictures, names = [store[image_id] for image_id in ids], store.manifest.object_names
        return explain(model, rows["question"].tolist(), pictures, names, 1, described)

    parts: dict[str, Any] = {"galleries": {}, "usage": None, "confusions": [], "types": []}
    if scores and answers is not None:
        parts |= {"confusions": _confusions(answers), "types": _by_question_type(answers)}
    if answers is not None and len(seen := answers[answers["image_id"].isin(list(store))]):
        kinds = {"Answers": seen}
        if scores:
            right, wrong = seen[seen["accuracy"] > 0.5], seen[seen["accuracy"] <= 0.5]
            kinds = {"Right answers": right, "Wrong answers": wrong}
        for title, rows in kinds.items():
            if len(rows):
                chosen = varied(rows, SHOWN_OF_EACH_KIND)
                _illustrate(chosen, explained(pd.DataFrame(chosen))[0], store, gallery)
                parts["galleries"][title] = (len(rows), chosen)
        watched = seen.sample(min(QUESTIONS_WATCHED, len(seen)), random_state=0)
        parts["usage"] = explained(watched)[1]
    charts = {
        title: line_chart({"": curve.set_index("epoch")[column]})
        for title, column in (("Training loss", "loss"), ("Accuracy on val", "val_accuracy"))
        if curve[column].notna().all()
    }
    weights = sum(parameter.numel() for parameter in model.network.parameters())
    return render(
        "report.html",
        manifest=model.manifest,
        model=MCAN | model.manifest.model,
        weights=weights,
        scores=scores,
        charts=charts,
        **parts,
    )


def _illustrate(
    rows: list[dict[str, Any]], predictions: list[Prediction], store: FeatureStore, gallery: Gallery
) -> None:
    for row, prediction in zip(rows, predictions, strict=True):
        regions = store[row["image_id"]]
        picture, size = gallery.picture(row["image_id"]), (regions.width, regions.height)
        row |= {"prediction": prediction, "people": human_answers(row), "picture": None}
        size = picture.size if picture and not prediction.regions else size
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
