"""The report of one run: a single HTML file that needs nothing else."""

from typing import Any

import numpy as np
import pandas as pd

from vqa_pipeline.evaluation.accuracy import percent
from vqa_pipeline.evaluation.explaining import explain
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.pages.drawing import data_address, draw_attention
from vqa_pipeline.pages.gallery import SIDE, Gallery, human_answers, varied
from vqa_pipeline.pages.rendering import render
from vqa_pipeline.training.saved_model import SavedModel

SHOWN_OF_EACH_KIND, CONFUSIONS, QUESTIONS_WATCHED = 8, 12, 128


def make_report(
    model: SavedModel,
    store: FeatureStore,
    answers: pd.DataFrame | None,
    scores: dict[str, Any],
    curve: pd.DataFrame,
    gallery: Gallery,
) -> str:
    """`answers` is a result table, which is scored unless `scores` is empty."""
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
                parts["galleries"][title] = (len(rows), _examples(model, store, rows, gallery))
        watched = seen.sample(min(QUESTIONS_WATCHED, len(seen)), random_state=0)
        pictures = [store[image_id] for image_id in watched["image_id"]]
        parts["usage"] = explain(model, watched["question"].tolist(), pictures, (), 1)[1]
    charts = {
        title: _chart(curve["epoch"].to_numpy(), curve[column].to_numpy())
        for title, column in (("Training loss", "loss"), ("Accuracy on val", "val_accuracy"))
        if curve[column].notna().all()
    }
    weights = sum(parameter.numel() for parameter in model.network.parameters())
    return render(
        "report.html", card=model.card, weights=weights, scores=scores, charts=charts, **parts
    )


def _examples(
    model: SavedModel, store: FeatureStore, rows: pd.DataFrame, gallery: Gallery
) -> list[dict[str, Any]]:
    chosen = varied(rows, SHOWN_OF_EACH_KIND)
    pictures, names = [store[row["image_id"]] for row in chosen], store.manifest.object_names
    predictions, _ = explain(model, [row["question"] for row in chosen], pictures, names, 1)
    for row, regions, prediction in zip(chosen, pictures, predictions, strict=True):
        picture, size = gallery.picture(row["image_id"]), (regions.width, regions.height)
        row |= {"prediction": prediction, "people": human_answers(row), "picture": None}
        size = picture.size if picture and not prediction.regions else size
        if picture or prediction.regions:
            row["picture"] = data_address(draw_attention(picture, size, prediction.regions, SIDE))
    return chosen


def _confusions(answers: pd.DataFrame) -> list[tuple[str, str, int]]:
    pairs = answers[answers["accuracy"] == 0].groupby(["main_answer", "answer"]).size()
    commonest = pairs.sort_values(ascending=False, kind="stable")[:CONFUSIONS]
    return [(*pair, count) for pair, count in commonest.items()]


def _by_question_type(answers: pd.DataFrame) -> list[tuple[str, int, float]]:
    groups = answers.groupby("question_type")["accuracy"]
    rows = [(str(name), len(group), percent(group.to_numpy())) for name, group in groups]
    return sorted(rows, key=lambda row: -row[1])


def _chart(epochs: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """Points and ticks as fractions of the axes, from the lower left."""
    span = np.ptp(values) or abs(values[0]) or 1
    steps = 10 ** np.floor(np.log10(span / 4)) * np.array([1, 2, 5, 10])
    step = steps[span / steps <= 5][0]
    low = np.floor(values.min() / step) * step
    ticks = low + step * np.arange(max(1, np.ceil((values.max() - low) / step)) + 1)
    across = (epochs - 1) / max(1, len(epochs) - 1)
    return {
        "points": list(zip(across, (values - low) / np.ptp(ticks), epochs, values, strict=True)),
        "ticks": [((tick - low) / np.ptp(ticks), f"{tick:.6g}") for tick in ticks],
        "every": -(-len(epochs) // 13),
    }
