"""The pretrained parts of a model that starts training, and the statistics of what they give."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vqa_pipeline.batching.answer_embeddings import embed_answers
from vqa_pipeline.batching.loader import Examples
from vqa_pipeline.batching.question_encoder import QuestionEncoder, question_encoder
from vqa_pipeline.batching.text_encoder import TextEncoder
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.manifest import DETECTOR_FOLDER
from vqa_pipeline.io.hub import Pretrained, copy_model, split_revision
from vqa_pipeline.io.paths import VISION_ENCODER_FOLDER
from vqa_pipeline.models.nn.inputs import Frozen
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.settings import QUESTION_ENCODER, TEXT_ENCODER, ModelSettings

PARAMETER = "features.encoder.network"
SAMPLED_VALUES, MOST_SAMPLED_QUESTIONS = 1 << 25, 2048


def named_encoders(
    model: ModelSettings, tokens: FeatureStore | None
) -> tuple[TextEncoder | None, QuestionEncoder | None]:
    """The question encoder has the revision that made the `tokens`, whatever the hub has now."""
    text, name = model.pretrained_encoder, model.encodes_questions_with
    maker, revision = split_revision(
        tokens.manifest.extractor.settings["network"] if tokens else ""
    )
    revision = revision if maker == name else None
    return (
        TextEncoder(Pretrained.named(TEXT_ENCODER, text)) if text else None,
        question_encoder(Pretrained.named(QUESTION_ENCODER, name, revision)) if name else None,
    )


def carry_vision_encoder(store: FeatureStore, start: Path | None, out: Path) -> None:
    """A model that is fine-tuned from an export keeps its encoder, whose name may mean nothing."""
    home, model = Path(start or "", DETECTOR_FOLDER), None
    if (
        start
        and (home / VISION_ENCODER_FOLDER / "config.json").exists()
        and store.manifest.has_pooled
    ):
        model = store.manifest.extractor.network_in(home, PARAMETER)
    copy_model(model, out / DETECTOR_FOLDER / VISION_ENCODER_FOLDER)


def answer_embeddings(
    model: ModelSettings, answers: list[str], store: FeatureStore, start: Path | None
) -> Tensor | None:
    """By the text tower of the encoder that made `store`. A model at `start` may carry it."""
    if not (model.answer_embeddings and model.reads("answer_embeddings")):
        return None
    if not store.manifest.has_text_tower:
        print("These features come with no text tower, so the answers have no embeddings")
        return None
    tower = store.manifest.extractor.network_in(Path(start or "", DETECTOR_FOLDER), PARAMETER)
    return embed_answers(tower, answers, store.manifest.feature_width)


@torch.no_grad()
def fit_statistics(network: Network, examples: Examples) -> None:
    """On a seeded sample of the training questions, which is all of them if they are few."""
    if not (layers := [m for m in network.modules() if isinstance(m, Frozen) and m.standardises]):
        return
    values = examples.store.region_counts.mean() * network.sizes.feature_width
    if examples.states:  # which are padded to the longest
        values = max(values, examples.states.lengths.max() * network.sizes.state_width)
    count = min(MOST_SAMPLED_QUESTIONS, max(64, int(SAMPLED_VALUES / values)))
    chosen = np.random.default_rng(0).permutation(len(examples))[:count]
    sample = replace(examples, texts=None).batch(chosen, None)
    for layer in layers:
        layer.fit(sample)
