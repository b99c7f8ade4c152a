"""A model's answers to single questions, with the words and regions that it attended to."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch.utils._pytree import tree_map

from vqa_pipeline.features.record import Regions
from vqa_pipeline.models.inspection import Inspection, inspect
from vqa_pipeline.text.tokens import UNKNOWN, encode, tokenise
from vqa_pipeline.training.batches import make_batch
from vqa_pipeline.training.saved_model import SavedModel


@dataclass(frozen=True)
class ScoredAnswer:
    answer: str
    score: float  # in 0..1, each on its own: the accuracy that the model expects of this answer


@dataclass(frozen=True)
class WeightedWord:
    word: str
    weight: float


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
) -> tuple[list[Prediction], Inspection]:
    """In float32, on the device that the network is on."""
    card, device = model.card, next(model.network.parameters()).device
    token_ids = encode(questions, card.words, card.max_tokens, card.tokeniser)
    batch = make_batch(token_ids, list(pictures))
    seen = inspect(model.network, tree_map(lambda tensor: tensor.to(device), batch))

    def prediction(n: int, regions: Regions) -> Prediction:
        words, weights = tokenise(questions[n], card.tokeniser), seen.region_weights[n]
        unknown = [word for word, id in zip(words, token_ids[n], strict=False) if id == UNKNOWN]
        labels = regions.objects.ids if regions.objects and object_names else None
        return Prediction(
            questions[n],
            [
                ScoredAnswer(card.answers[a], float(seen.scores[n, a]))
                for a in seen.ranking[n, :top]
            ],
            [
                WeightedWord(*pair)
                for pair in zip(words, seen.word_weights[n].tolist(), strict=False)
            ],
            [
                WeightedRegion(
                    regions.boxes[r].tolist(),
                    float(weights[r]),
                    None if labels is None else object_names[labels[r]],
                )
                for r in (-weights).argsort(kind="stable")
                if regions.width and card.extractor.kind != "none"  # or the boxes mean nothing
            ],
            list(dict.fromkeys(unknown)),
            words[card.max_tokens :],
        )

    return [prediction(n, regions) for n, regions in enumerate(pictures)], seen
