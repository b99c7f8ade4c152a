"""Every released format still opens whole. The samples are never rewritten."""

import json

import numpy as np
import pytest
import torch

from tests.conftest import needs_detectron2
from tests.imports import PROJECT
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.features.settings import FeatureSettings
from vqa_pipeline.presets import compose
from vqa_pipeline.text.tokens import encode
from vqa_pipeline.training.batches import make_batch
from vqa_pipeline.training.saved_model import SavedModel
from vqa_pipeline.vision.extraction import load_extractor
from vqa_pipeline.vision.pictures import decode_picture

SAMPLES = sorted((PROJECT / "tests/samples").iterdir())
pytestmark = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)


def test_a_saved_store_and_model_give_what_they_gave(sample):
    expected = json.loads((sample / "expected.json").read_text())
    store, model = FeatureStore(sample / "features"), SavedModel.load(sample / "model")
    assert {name: regions.boxes.tolist() for name, regions in store.items()} == expected["boxes"]
    assert [store.manifest.object_names[n] for n in store["0"].objects.ids] == expected["objects"]
    model.require_extractor_of(store)
    card = model.card
    token_ids = encode([expected["question"]], card.words, card.max_tokens, card.tokeniser)
    with torch.no_grad():
        logits = model.network(make_batch(token_ids, [store["0"]]))[0].tolist()
    assert dict(zip(card.answers, logits, strict=True)) == pytest.approx(
        expected["logits"], abs=1e-4
    )


@needs_detectron2
def test_a_saved_models_detector_makes_the_same_features(sample):
    store = FeatureStore(sample / "features")
    params = compose("base", ["features.precision=float32"])
    settings = FeatureSettings.read(params).as_used_by(store.manifest.extractor)
    extractor = load_extractor("regions", settings, sample / "model/detector")
    assert extractor.identity == store.manifest.extractor
    regions = extractor(decode_picture((sample / "0.png").read_bytes()))
    np.testing.assert_allclose(regions.features, store["0"].features, atol=1e-2, rtol=1e-2)
