"""A model's answers to single questions, with the words and regions that it attended to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils._pytree import tree_map

from vqa_pipeline.batching.loader import make_batch, with_texts
from vqa_pipeline.features.record import Regions
from vqa_pipeline.inference.inspection import Inspection, inspect
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.text.tokens import UNKNOWN, encode, tokenise


@dataclass(frozen=True)
class ScoredAnswer:
    answer: str
    score: float  # in 0..1: the accuracy that the model expects, or with a softmax its share


@dataclass(frozen=True)
class WeightedWord:
    word: str
    weight: float  # 0 if the model has no attention over words


@dataclass(frozen=True)
class WeightedRegion:
    box: list[float]  # x1, y1, x2, y2 in the upright picture's pixels
    weight: float
    label: str | None


@dataclass(frozen=True)
class Prediction:
    question: str
    answers: list[ScoredAnswer]  # from the best
    words: list[WeightedWord]
    regions: list[WeightedRegion]  # from the most attended
    unknown_words: list[str]
    cut_words: list[str]
    description: str | None = None  # of the picture, if the model read one

    @property
    def answer(self) -> str:
        return self.answers[0].answer

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.unknown_words:
            notes.append(f"The model does not know: {', '.join(self.unknown_words)}")
        if self.cut_words:
            cut = " ".join(self.cut_words)
            notes.append(f"The model reads {len(self.words)} words, and so missed: {cut}")
        return notes


def explain(
    model: SavedModel,
    questions: Sequence[str],
    pictures: Sequence[Regions],
    object_names: Sequence[str],
    top: int,
    descriptions: Sequence[str] = (),
) -> tuple[list[Prediction], Inspection]:
    """In float32, on the device that the network is on."""
    manifest, device = model.manifest, next(model.network.parameters()).device
    token_ids = encode(questions, manifest.words, manifest.max_tokens, manifest.tokeniser)
    batch, kind = make_batch(token_ids, list(pictures)), model.network.settings.text
    if kind:
        texts = model.reader.read(questions if kind == "question" else descriptions, keep=False)
        batch = with_texts(batch, texts.of(np.arange(len(questions))))
    seen = inspect(model.network, tree_map(lambda tensor: tensor.to(device), batch))
    scores = (
        seen.logits.softmax(1) if manifest.train.get("loss") == "softmax" else seen.logits.sigmoid()
    )
    ranking = seen.logits.argsort(descending=True, stable=True)[:, :top]  # scores near 1 would tie

    def prediction(n: int, regions: Regions) -> Prediction:
        words = tokenise(questions[n], manifest.tokeniser)
        unknown = [word for word, id in zip(words, token_ids[n], strict=False) if id == UNKNOWN]
        weights = seen.word_weights[n] if seen.word_weights else np.zeros(manifest.max_tokens)
        has_boxes = regions.width and manifest.extractor.kind != "none"
        return Prediction(
            questions[n],
            [ScoredAnswer(manifest.answers[a], float(scores[n, a])) for a in ranking[n].tolist()],
            [WeightedWord(*pair) for pair in zip(words, weights.tolist(), strict=False)],
            _attended(regions, seen.region_weights[n], object_names)
            if has_boxes and seen.region_weights
            else [],
            [] if kind == "question" else list(dict.fromkeys(unknown)),
            words[manifest.max_tokens :],
            descriptions[n] if kind == "description" else None,
        )

    return [prediction(n, regions) for n, regions in enumerate(pictures)], seen


def _attended(regions: Regions, weights: np.ndarray, names: Sequence[str]) -> list[WeightedRegion]:
    labels = regions.objects.ids if regions.objects and names else None
    return [
        WeightedRegion(
            regions.boxes[r].tolist(),
            float(weights[r]),
            None if labels is None else names[labels[r]],
        )
        for r in (-weights).argsort(kind="stable")
    ]
