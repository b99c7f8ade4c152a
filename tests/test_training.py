import copy
import resource
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
import torch

from tests.test_store import EXTRACTOR, random_regions, write_store
from vqa_pipeline.batching.loader import Examples, Targets, make_batch
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.inference.classifier import Classifier, fingerprints
from vqa_pipeline.inference.manifest import ModelManifest
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.models.settings import NAMES, ModelSettings, Sizes
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.text.tokens import encode
from vqa_pipeline.training.finetune import (
    PARTS,
    Vocabularies,
    freeze,
    transfer_network,
    transfer_settings,
)
from vqa_pipeline.training.loop import epoch_order, train
from vqa_pipeline.training.settings import Part, TrainSettings
from vqa_pipeline.training.trainer import TrainingStep, softmax_loss

DEMO, PAPER = (compose(name) for name in ("demo", "paper"))
WORDS, ANSWERS = ["PAD", "UNK", "what", "which"], ["ant", "bee", "cat", "dog"]
PICTURES = {answer: random_regions(n, count=9 - n) for n, answer in enumerate(ANSWERS)}


def fit(store, name="cross_memory", checkpoints=None, **changes):
    """Train a model to name each of the four pictures."""
    torch.manual_seed(0)
    model = ModelSettings.read(compose("demo", [f"model.name={name}", "model.rada.semantic=false"]))
    sizes = Sizes(len(WORDS), 4, 8, len(ANSWERS))
    settings = TrainSettings.read(DEMO).model_copy(
        update={"epochs": 40, "decay_after": []} | changes
    )
    network = build_network(model, sizes)
    examples = Examples(store, store.rows_of(ANSWERS), encode(["what"] * 4, WORDS, 3, "mcan"))
    targets = Targets(pa.array([[0], [1], [2], [3]]), pa.array([[1.0]] * 4), 4)
    train(
        network,
        examples,
        targets,
        settings,
        choose_hardware("float32"),
        None,
        Checkpoint(checkpoints or Path(tempfile.mkdtemp(dir="."))),
    )
    manifest = ModelManifest(
        model=model.model_dump(),
        sizes=sizes,
        tokeniser="mcan",
        max_tokens=3,
        extractor=EXTRACTOR,
        train=settings.model_dump(),
        commonest_answer="ant",
        provenance={},
        words=WORDS,
        answers=ANSWERS,
    )
    return SavedModel(manifest, network, fingerprints(examples, WORDS, {}))


def score(model, store, **changes):
    columns = {
        "split": ["val"] * 4,
        "question_id": [5, 6, 7, 8],
        "image_id": ANSWERS,
        "question": ["What?", "what", "what", "Which?"],
        "answers": [[answer] * 10 for answer in ANSWERS],
        "choices": pa.nulls(4, pa.list_(pa.string())),
        "answer_type": ["other"] * 4,
        "question_type": ["what"] * 4,
    }
    settings = EvaluateSettings.read(DEMO)
    answerer = Classifier(model, choose_hardware("float32"))
    return evaluate(answerer, pa.table(columns | changes), store, settings, {})


def test_a_saved_model_scores_with_its_controls_and_its_overlap(tmp_path):
    store = write_store("store", PICTURES)
    fit(store).save(tmp_path / "model")
    evaluation = score(SavedModel.load(tmp_path / "model"), store)
    expected = {
        "overall": 100,
        "shuffled_images": 0,
        "prior": 25,
        "pictures_also_in_training": 4,
        "questions_also_in_training": 3,
    }
    assert {name: evaluation.summary[name] for name in expected} == expected
    assert evaluation.predictions["val"]["answer"].to_pylist() == ANSWERS


def test_a_model_refuses_other_features_and_damaged_weights(tmp_path):
    model = fit(write_store("store", PICTURES), epochs=1)
    with pytest.raises(InputError, match=r"another extractor .* differ in settings"):
        score(model, write_store("other", PICTURES, ExtractorId("grid", 1, None, {"cells": 3})))
    model.save(tmp_path / "model")
    weights = tmp_path / "model/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    with pytest.raises(InputError, match=r"weights\.safetensors is missing or damaged"):
        SavedModel.load(tmp_path / "model")


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(InputError, match="not finite"):
        fit(write_store("store", PICTURES), learning_rate=1e30)


def test_the_papers_schedule_is_mcans():
    settings = TrainSettings.read(PAPER)
    rates = [settings.rate_in(epoch) / 1e-4 for epoch in range(1, settings.epochs + 1)]
    assert rates == pytest.approx([0.25, 0.5, 0.75, *[1] * 7, 0.2, 0.2, 0.04])


def test_each_epoch_has_its_own_order_of_whole_batches():
    first, second = (epoch_order(200, TrainSettings.read(PAPER), epoch) for epoch in (1, 2))
    assert first.shape == (3, 64)
    assert len(np.unique(first)) == 192
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("name", NAMES)
def test_multiple_choice_gives_the_best_candidate_as_it_is_written(name):
    store = write_store("store", PICTURES)
    choices = [["yak", "cat", "An ant"], ["yak", "cat"], ["yak", "emu"], ["dog", "bee"]]
    evaluation = score(fit(store, name, epochs=100), store, choices=choices, question=["what"] * 4)
    assert evaluation.predictions["val"]["answer"].to_pylist() == ["An ant", "cat", "yak", "dog"]
    assert evaluation.summary["metric"].endswith("multiple choice")


def test_rows_are_carried_over_by_their_strings():
    saved = fit(write_store("store", PICTURES), epochs=1)
    words, answers, vectors = ["PAD", "UNK", "new", "what"], ["emu", "dog", "ant"], torch.ones(4, 4)
    new = transfer_network(
        saved, saved.network.settings, Vocabularies(words, vectors, answers)
    ).state_dict()
    old = saved.network.state_dict()
    assert torch.equal(new["embedding.weight"][[0, 1, 3]], old["embedding.weight"][:3])
    assert torch.equal(new["embedding.weight"][2], vectors[2])
    for name in ("classifier.weight", "classifier.bias"):
        assert torch.equal(new[name][1:], old[name][[3, 0]])
    others = [name for name in old if not name.startswith(("embedding", "classifier"))]
    assert all(torch.equal(new[name], old[name]) for name in others)


@pytest.mark.parametrize("name", NAMES)
def test_a_carried_model_gives_its_old_answers_their_old_logits(name):
    saved = fit(write_store("store", PICTURES), name, epochs=2)
    new = Vocabularies(["PAD", "UNK", "new", "what"], torch.ones(4, 4), ["emu", "dog", "ant"])
    network = transfer_network(saved, saved.network.settings, new).eval()
    before, after = (
        model(make_batch(encode(["what"], words, 3, "mcan"), [PICTURES["cat"]]))[0]
        for model, words in ((saved.network.eval(), WORDS), (network, new.words))
    )
    torch.testing.assert_close(after[1:], before[[3, 0]])


def test_fine_tuning_refuses_another_model_and_freezing_a_part_that_is_not_there():
    saved = fit(write_store("store", PICTURES), "butd", epochs=1)
    with pytest.raises(InputError, match=r"is cross_memory, but train\.init_from holds a butd"):
        transfer_settings(saved, ModelSettings.read(DEMO))
    with pytest.raises(InputError, match=r"is mcan, but train\.init_from holds a cross_memory"):
        transfer_settings(
            fit(write_store("store", PICTURES), epochs=1), ModelSettings.read(compose("mcan-small"))
        )
    with pytest.raises(InputError, match="names decoder, which butd has not"):
        freeze(saved.network, ["decoder"])


def test_the_softmax_loss_has_the_gradient_of_the_kl_divergence():
    logits = torch.randn(2, 4, generator=torch.manual_seed(0), requires_grad=True)
    scores = torch.tensor([[1, 0.6, 0, 0.4], [0, 0, 0, 0]])
    divergence = torch.nn.KLDivLoss(reduction="sum")(logits.log_softmax(1), scores / 2)
    ours, theirs = (
        torch.autograd.grad(x, logits) for x in (softmax_loss(logits, scores), divergence)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("optimiser", ["adam", "adamax"])
def test_a_step_is_torchs_on_the_mean_loss_with_its_clip_and_decay(optimiser):
    changes = {"optimiser": optimiser, "clip": 0.05, "weight_decay": 0.1, "batch_size": 5}
    settings, targets = TrainSettings.read(DEMO).model_copy(update=changes), torch.rand(5, 2)
    ours = torch.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    step = TrainingStep.of_answering(ours, choose_hardware("float32"), settings)
    step.rate.fill_(0.1)
    kind = {"adam": torch.optim.Adam, "adamax": torch.optim.Adamax}[optimiser]
    plain = kind(theirs.parameters(), 0.1, (0.9, 0.98), weight_decay=0.1)
    for x in torch.randn(4, 5, 3):
        step(x, targets)
        plain.zero_grad()
        (2 * torch.nn.BCEWithLogitsLoss()(theirs(x), targets)).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.05)
        plain.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["ban", "counter"])
def test_adamax_and_batch_norm_continue_from_a_checkpoint_exactly(name, tmp_path):
    store = write_store("store", PICTURES)
    whole = fit(store, name, epochs=4, optimiser="adamax")
    fit(store, name, tmp_path, epochs=2, optimiser="adamax")
    resumed = fit(store, name, tmp_path, epochs=4, optimiser="adamax")
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), atol=0, rtol=0
    )


def test_decay_spares_the_vectors_of_words_that_training_never_meets():
    store = write_store("store", PICTURES)
    vectors = [
        fit(store, "joint", epochs=n, weight_decay=0.01).network.embedding.weight for n in (1, 9)
    ]
    assert [torch.equal(*(v[row] for v in vectors)) for row in (2, 3)] == [False, True]


def test_a_checkpoint_keeps_a_mask_of_minus_infinity_but_no_other_such_value(tmp_path):
    Checkpoint(tmp_path).save({"mask": torch.tensor([0, -torch.inf])}, 0)
    for value in (torch.inf, torch.nan):
        with pytest.raises(FloatingPointError):
            Checkpoint(tmp_path).save({"weight": torch.tensor([0, value])}, 0)


def test_batch_norm_refuses_a_batch_of_one():
    with pytest.raises(InputError, match="too small: counter needs 2"):
        fit(write_store("store", PICTURES), "counter", batch_size=1)


def test_the_parts_that_can_be_frozen_make_up_the_whole_network():
    assert set(PARTS) == set(get_args(Part))
    network = CrossMemoryModel(ModelSettings.read(DEMO), Sizes(4, 4, 8, 4))
    with pytest.raises(InputError, match="nothing to train"):
        freeze(network, list(PARTS))


def test_weights_are_as_readable_as_other_files_and_a_lack_of_room_is_named(tmp_path):
    model = fit(write_store("store", PICTURES), epochs=1)
    model.save(tmp_path / "model")
    assert len({path.stat().st_mode for path in (tmp_path / "model").iterdir()}) == 1
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"model/weights\.safetensors cannot be written"):
            model.save(tmp_path / "model")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert SavedModel.load(tmp_path / "model").manifest.answers == ANSWERS


def test_a_model_folder_from_a_later_release_is_refused(tmp_path):
    fit(write_store("store", PICTURES), epochs=1).save(tmp_path / "model")
    manifest = tmp_path / "model/model.json"
    manifest.write_text(manifest.read_text().replace('"version": 4', '"version": 99'))
    with pytest.raises(InputError, match="model folder of version 99"):
        SavedModel.load(tmp_path / "model")


@pytest.mark.parametrize("choices", [None, ["yak", "dog", "An ant"]])
def test_answers_are_ranked_by_the_scores_of_their_logits(choices):
    store = write_store("store", PICTURES)
    model = fit(store, epochs=3)
    asked = pa.table({"image_id": ANSWERS, "question": ["what"] * 4, "choices": [choices] * 4})
    found = Classifier(model, choose_hardware("float32")).answer(asked, store, top=3)
    for ranked, regions in zip(found, PICTURES.values(), strict=True):
        logits = model.network(make_batch(encode(["what"], WORDS, 3, "mcan"), [regions]))[0]
        scores = dict(zip(ANSWERS, logits.sigmoid().tolist(), strict=True))
        if choices:
            scores = {"yak": 0, "dog": scores["dog"], "An ant": scores["ant"]}
        best = sorted(scores, key=scores.get, reverse=True)[:3]
        assert [one.answer for one in ranked] == best
        assert [one.score for one in ranked] == pytest.approx([scores[a] for a in best], abs=1e-5)
