"""A model's answers to single questions, with the words and regions that it attended to."""

from collections.abc import Sequence

import numpy as np
from torch.utils._pytree import tree_map

from vqa_pipeline.batching.loader import make_batch, with_texts
from vqa_pipeline.batching.question_encoder import Word
from vqa_pipeline.batching.texts import Texts
from vqa_pipeline.evaluation.answerer import Prediction, ScoredAnswer, WeightedRegion, WeightedWord
from vqa_pipeline.features.record import Regions
from vqa_pipeline.inference.inspection import Inspection, inspect
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.text.tokens import UNKNOWN, encode, tokenise


def explain(
    model: SavedModel,
    questions: Sequence[str],
    pictures: Sequence[Regions],
    object_names: Sequence[str],
    top: int,
    descriptions: Sequence[str] = (),
    states: Texts | None = None,
) -> tuple[list[Prediction], Inspection]:
    """In float32, on the device that the network is on."""
    manifest, device = model.manifest, next(model.network.parameters()).device
    token_ids = encode(questions, manifest.words, manifest.max_tokens, manifest.tokeniser)
    asked = states.of(np.arange(len(questions))) if states else token_ids
    batch, kind = make_batch(asked, list(pictures)), model.network.settings.text
    if kind:
        texts = model.reader.read(questions if kind == "question" else descriptions, keep=False)
        batch = with_texts(batch, texts.of(np.arange(len(questions))))
    inspection = inspect(model.network, tree_map(lambda tensor: tensor.to(device), batch))
    scores = manifest.scores_of(inspection.logits)
    # By the logits, since scores near 1 would tie.
    ranking = inspection.logits.argsort(descending=True, stable=True)[:, :top]

    def prediction(n: int, regions: Regions) -> Prediction:
        if encoder := model.question_encoder:
            read = encoder.words(questions[n], manifest.max_tokens)
            cut = questions[n].split()[manifest.max_tokens :]
        else:
            words = tokenise(questions[n], manifest.tokeniser)
            pairs = enumerate(zip(words, token_ids[n], strict=False))
            read = [Word(word, slice(k, k + 1), id != UNKNOWN) for k, (word, id) in pairs]
            cut = words[manifest.max_tokens :]
        unknown = [word.text for word in read if not word.is_known]
        weights = inspection.word_weights[n] if inspection.word_weights else np.zeros(0)
        has_boxes = regions.width * regions.height > 1  # a blank region is one pixel
        return Prediction(
            questions[n],
            [ScoredAnswer(manifest.answers[a], float(scores[n, a])) for a in ranking[n].tolist()],
            [WeightedWord(word.text, float(weights[word.places].sum())) for word in read],
            _attended(regions, inspection.region_weights[n], object_names)
            if has_boxes and inspection.region_weights
            else [],
            [] if kind == "question" else list(dict.fromkeys(unknown)),
            cut,
            descriptions[n] if kind == "description" else None,
        )

    return [prediction(n, regions) for n, regions in enumerate(pictures)], inspection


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
