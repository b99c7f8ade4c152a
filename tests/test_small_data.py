"""What suits small data: statistics, answers' meanings, smoothing, the cosine, the best epoch."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.nn import functional

from benchmarks.workload import stored_pictures
from tests.test_gpu import copy_of
from vqa_pipeline.batching.loader import Examples, Targets
from vqa_pipeline.batching.texts import Texts
from vqa_pipeline.features.record import Regions
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.settings import ModelSettings, Sizes
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.training.frozen_parts import fit_statistics
from vqa_pipeline.training.loop import train
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.trainer import smoothed, softmax_loss

SMALL = ["model.width=16", "model.fused_width=16", "train.batch_size=8", "train.precision=float32"]
ANSWERS = 12
MEANINGS = torch.randn(ANSWERS, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def examples():
    """Picture n's pooled embedding is that of answer n, far from its cells in mean and spread."""
    random = np.random.default_rng(0)
    rows = [np.vstack([90 + 9 * meaning, random.normal(-3, 2, (4, 32))]) for meaning in MEANINGS]
    states = Texts(list(random.normal(5, 3, (2, 4, 6)).astype("f2")), np.arange(ANSWERS) % 2)
    with stored_pictures([Regions(own, np.zeros((5, 4)), 1, 1) for own in rows]) as store:
        yield Examples(store, np.arange(ANSWERS), np.zeros((ANSWERS, 1), int), states=states)


def start(examples):
    torch.manual_seed(0)
    sizes = Sizes(2, 2, 32, ANSWERS, state_width=6, has_pooled=True, embeds_answers=True)
    network = build_network(ModelSettings.read(compose("table", SMALL)), sizes)
    network.meanings.know(MEANINGS)
    fit_statistics(network, examples)
    return network.eval()


def test_pooled_embeddings_cells_and_states_are_each_standardised(examples):
    network, batch = start(examples), examples.batch(np.arange(ANSWERS), None)
    features = network.features(batch)[: 5 * ANSWERS].reshape(ANSWERS, 5, 32)
    for rows in (features[:, 0], features[:, 1:], network.embedding(batch.tokens)):
        deviation, mean = torch.std_mean(rows.flatten(0, -2), 0, correction=0)
        np.testing.assert_allclose(mean, 0, atol=1e-4)
        np.testing.assert_allclose(deviation, 1, atol=1e-4)


def test_an_answer_that_was_never_trained_on_is_known_by_its_meaning(examples):
    logits = start(examples)(examples.batch(np.arange(ANSWERS), None))
    assert (logits.argmax(1) == torch.arange(ANSWERS)).sum() >= ANSWERS - 2


def test_smoothing_is_torchs():
    logits, labels = torch.randn(5, 7), torch.tensor([0, 6, 2, 2, 3])
    expected = functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.1)
    found = smoothed(softmax_loss, 0.1)(logits, functional.one_hot(labels).float())
    torch.testing.assert_close(found, expected)


def test_the_cosine_climbs_and_falls_to_nothing():
    changes = ["train.epochs=8", "train.warmup_epochs=2", "train.learning_rate=1"]
    settings = TrainSettings.read(compose("table", changes))
    places = [(1, 0), (1, 0.5), (2, 1), (4, 1), (6, 0), (8, 1)]
    assert [settings.rate_in(*at) for at in places] == pytest.approx([0, 0.25, 1, 0.75, 0.5, 0])


def run(examples, scores, folder=None):
    """`scores` are what validation gives. None among them is an interruption."""
    network, validated = start(examples), []

    def validate():
        validated.append(copy_of(network.state_dict()))
        if (score := scores[len(validated) - 1]) is None:
            raise KeyboardInterrupt
        return score

    settings = TrainSettings.read(compose("table", [*SMALL, "train.epochs=9", "train.patience=2"]))
    targets = Targets(pa.array([[n] for n in range(ANSWERS)]), pa.array([[1.0]] * ANSWERS), ANSWERS)
    checkpoint = Checkpoint(Path(folder or tempfile.mkdtemp(dir=".")))
    hardware = choose_hardware("float32")
    curve = train(network, examples, targets, settings, hardware, validate, checkpoint)
    return network.state_dict(), curve, validated


def test_the_best_epoch_is_kept_also_after_an_interruption(examples, monkeypatch):
    monkeypatch.setenv("VQA_CHECKPOINT_SECONDS", "0")
    weights, curve, validated = run(examples, [5, 7, 7, 6, 9])
    assert len(curve) == 4
    torch.testing.assert_close(weights, validated[2], atol=0, rtol=0)
    assert not torch.equal(weights["classifier.weight"], validated[3]["classifier.weight"])

    with pytest.raises(KeyboardInterrupt):
        run(examples, [5, 7, 7, None], "stopped")
    for rest in ([6], []):  # the second finds the training finished
        resumed, same_curve, _ = run(examples, rest, "stopped")
        torch.testing.assert_close(resumed, weights, atol=0, rtol=0)
        assert same_curve == curve
