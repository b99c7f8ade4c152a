"""Answerers that need no training. `vqa evaluate`, `vqa ask` and Predictor take them by name."""

from pkgutil import resolve_name

from vqa_pipeline.evaluation.answerer import Answerer

ANSWERERS: dict[str, str] = {}  # each as MODULE:CLASS in this folder


def named_answerer(name: object) -> Answerer | None:
    place = ANSWERERS.get(str(name))
    return resolve_name(f"{__package__}.{place}")() if place else None
