"""Every released format still opens whole. The samples are never rewritten."""

import json

import numpy as np
import pytest
import torch

from tests.conftest import needs_detectron2
from tests.imports import PROJECT
from vqa_pipeline.batching.loader import make_batch
from vqa_pipeline.captioning.captioner import Captioner
from vqa_pipeline.extractors.base import load_saved_extractor
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.inference.explain import explain
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.predict import Predictor
from vqa_pipeline.text.tokens import encode

SAMPLES = PROJECT / "tests/samples"
FIRST = SAMPLES / "version-1"


def test_a_saved_store_and_model_give_what_they_gave():
    expected = json.loads((FIRST / "expected.json").read_text())
    store, model = FeatureStore(FIRST / "features"), SavedModel.load(FIRST / "model")
    assert {name: regions.boxes.tolist() for name, regions in store.items()} == expected["boxes"]
    assert [store.manifest.object_names[n] for n in store["0"].objects.ids] == expected["objects"]
    model.require_extractor_of(store)
    manifest = model.manifest
    token_ids = encode(
        [expected["question"]], manifest.words, manifest.max_tokens, manifest.tokeniser
    )
    with torch.no_grad():
        logits = model.network(make_batch(token_ids, [store["0"]]))[0].tolist()
    assert dict(zip(manifest.answers, logits, strict=True)) == pytest.approx(
        expected["logits"], abs=1e-4
    )


@needs_detectron2
def test_a_saved_models_detector_makes_the_same_features():
    store = FeatureStore(FIRST / "features")
    extractor = load_saved_extractor(store.manifest.extractor, FIRST / "model/detector", "float32")
    assert extractor.identity == store.manifest.extractor
    regions = extractor(decode_picture((FIRST / "0.png").read_bytes()))
    np.testing.assert_allclose(regions.features, store["0"].features, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("version", ["version-2", "version-3"])
def test_a_saved_model_of_each_kind_gives_what_it_gave(version):
    expected = json.loads((SAMPLES / version / "expected.json").read_text())
    asked = (
        [expected["question"]],
        [FeatureStore(FIRST / "features")["0"]],
        [],
        1,
        [expected["description"]],
    )
    for name, logits in expected["logits"].items():
        _, seen = explain(SavedModel.load(SAMPLES / version / name), *asked)
        assert seen.logits[0].tolist() == pytest.approx(logits, abs=1e-4), name


def test_a_saved_captioner_gives_what_it_gave():
    folder = SAMPLES / "captioner-version-1"
    expected = json.loads((folder / "expected.json").read_text())
    assert vars(Captioner(folder).caption(FIRST / "0.png")) == pytest.approx(expected, abs=1e-3)


def test_an_export_with_pretrained_encoders_gives_what_it_gave():
    expected = json.loads((SAMPLES / "version-4/expected.json").read_text())
    answers = (
        Predictor(SAMPLES / "version-4/model").ask(FIRST / "0.png", expected["question"]).answers
    )
    assert {one.answer: one.score for one in answers} == pytest.approx(expected["scores"], abs=2e-3)
