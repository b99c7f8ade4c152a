"""RADA, the texts that models read, and the frozen encoders behind them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import torch
import transformers
from torch.nn import functional

from tests.test_baselines import batch_of, network_of, sorted_work
from tests.test_store import random_regions, write_store
from tests.tiny_models import tiny_encoder
from vqa_pipeline.batching import encodings
from vqa_pipeline.batching.descriptions import describe_labels, describe_pictures, texts_to_read
from vqa_pipeline.batching.loader import make_batch
from vqa_pipeline.batching.text_encoder import Encoding, TextEncoder
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.controls import with_wrong_pictures
from vqa_pipeline.features.record import Labels, Regions
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.models.rada import Fusion, pair_geometry
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.presets import compose

BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
TEXTS = ["brown dog, green grass", "red car", "blue sky, white cloud", ""]


def named(name):
    return TextEncoder(Pretrained.named("model.text_encoder", str(name)))


def layouts(random, count, mirrored=False):
    """A red and a blue thing side by side, and whether the red one is on the left."""
    pictures, answers = [], random.integers(2, size=count)
    for is_left in answers ^ mirrored:
        xs = np.cumsum(random.uniform([0, 15], [40, 40]))[:: 1 if is_left else -1]
        boxes = np.float32(
            [[x, y, x + 10, y + 10] for x, y in zip(xs, random.uniform(0, 90, 2), strict=True)]
        )
        pictures.append(Regions(np.eye(2, 2048, dtype=np.float16) * 30, boxes, 100, 100))
    return pictures, torch.from_numpy(answers)


def test_the_answer_follows_a_mirrored_layout_by_relative_geometry_alone():
    network, random = (
        network_of("rada rada.semantic=false box_geometry=false"),
        np.random.default_rng(0),
    )
    asked, optimiser = np.full((32, 1), 5), torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(120):
        pictures, answers = layouts(random, 32)
        optimiser.zero_grad()
        functional.cross_entropy(network(make_batch(asked, pictures))[:, :2], answers).backward()
        optimiser.step()

    def logits(change):
        moved = [replace(picture, boxes=change(picture.boxes)) for picture in pictures]
        return network(make_batch(asked, moved))[:, :2]

    pictures, answers = layouts(random, 32)
    assert torch.equal(logits(lambda b: b).argmax(1), answers)
    mirrored = logits(lambda b: np.stack([100 - b[:, 2], b[:, 1], 100 - b[:, 0], b[:, 3]], 1))
    assert torch.equal(mirrored.argmax(1), 1 - answers)
    torch.testing.assert_close(logits(lambda b: b / 2 + 7), logits(lambda b: b), atol=1e-3, rtol=0)


def test_pair_geometry_is_the_keys_place_and_size_as_the_query_sees_them():
    geometry = pair_geometry(torch.tensor([[[0, 0, 0.2, 0.1], [0.5, 0, 0.9, 0.1]]]))[0]
    assert geometry[1, 0].tolist() == pytest.approx([np.arcsinh(3), 0, np.log(2), 0])
    assert geometry[0, 1].tolist() == pytest.approx([np.arcsinh(-1.5), 0, -np.log(2), 0])


def test_fusion_takes_the_outer_product_of_its_two_branches():
    fusion, seen = Fusion([5, 7], network_of("rada").settings), []
    fusion.output.register_forward_pre_hook(lambda _, given: seen.append(given[0].view(17, 17)))
    fusion([torch.randn(1, 5), torch.randn(1, 7)])
    (product,) = seen
    torch.testing.assert_close(product, torch.outer(product[:, -1], product[-1]))
    assert product.abs().min() > 0


@pytest.mark.parametrize("branch", ["spatial", "semantic"])
@pytest.mark.parametrize("is_on", [True, False])
def test_a_branch_that_is_off_is_blind_to_its_input(branch, is_on):
    network = network_of(f"rada rada.{branch}={is_on}")
    batch = batch_of(network_of("rada"), sorted_work(0, 3))
    (text,) = batch.text
    changes = {
        "spatial": {"features": 1 - batch.features, "boxes": batch.boxes**2},
        "semantic": {"text": (text._replace(rows=9 - text.rows),)},
    }
    assert torch.equal(network(batch), network(batch._replace(**changes[branch]))) != is_on


def test_labels_describe_a_picture_with_the_attributes_that_are_likely():
    labels = {
        "objects": Labels(np.array([1, 0, 1]), np.ones(3)),
        "attributes": Labels(np.array([0, 1, 1]), np.array([0.9, 0.05, 0.3])),
    }
    regions = replace(random_regions(0), **labels)
    assert describe_labels(regions, ["sky", "dog"], ["brown", "wet"]) == "brown dog, sky, wet dog"
    with pytest.raises(InputError, match="these features have no object names"):
        describe_pictures(["a"], "labels", write_store("store", {"a": random_regions(0)}), {})


def test_a_wrong_picture_brings_its_own_description_and_no_other_question():
    asked = pa.table({"image_id": list("accbaz"), "question": list("123456")})
    wrong = with_wrong_pictures(asked, "abcd", 0)
    before, after = (table["image_id"].to_pylist() for table in (asked, wrong))
    assert (sorted(set(after)), after[0], after[5]) == (list("abcz"), after[4], "z")
    assert all(one != other for one, other in zip(before[:5], after, strict=False))
    assert wrong["question"] == asked["question"]
    rada = ModelSettings.read(compose("base", ["model.name=rada", "model.descriptions=file"]))
    described = {name: name.upper() for name in before}
    assert texts_to_read(rada, wrong, None, described) == [name.upper() for name in after]


def test_encodings_outlive_an_edit_only_if_they_still_hold(monkeypatch, capsys):
    encoder, how = named(str(tiny_encoder("encoder"))), Encoding(9, False)
    first, encode = encoder.job(how).kept(TEXTS)[0], encoder.encode
    monkeypatch.setattr(encodings, "hash_code", lambda *_: "edited")
    encoder.job(how).kept(TEXTS)
    assert "Encoding 0 of" in capsys.readouterr().out
    monkeypatch.setattr(encodings, "hash_code", lambda *_: "edited again")
    monkeypatch.setattr(
        encoder, "encode", lambda texts, how: ((n, -v) for n, v in encode(texts, how))
    )
    np.testing.assert_allclose(encoder.job(how).kept(TEXTS)[0], -first, atol=1e-3)


@pytest.mark.parametrize(("name", "pooled"), [(BERT, False), (ROBERTA, True)])
def test_the_pretrained_encoders_give_what_transformers_gives_and_only_once(name, pooled, capsys):
    kept = named(name).job(Encoding(6, pooled)).kept(TEXTS)
    tokeniser, network = (
        kind.from_pretrained(name) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    for number, text in enumerate(TEXTS):
        given = tokeniser(text, truncation=True, max_length=6, return_tensors="pt")
        states = network(**given).last_hidden_state[0].detach()
        expected = states.mean(0, keepdim=True) if pooled else states
        np.testing.assert_allclose(kept[number], expected, atol=5e-3, rtol=1e-3)
    again = named(name)
    np.testing.assert_array_equal(again.job(Encoding(6, pooled)).kept(TEXTS[1:2])[0], kept[1])
    assert "Encoding 0 of 1" in capsys.readouterr().out
    assert not {"network", "tokeniser"} & vars(again).keys()


def without_a_layer(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights["embeddings.word_embeddings.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (without_a_layer, "no weights for embeddings"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "cannot be used"),
        (lambda folder: (folder / "model.safetensors").unlink(), "needs config.json and model"),
        (lambda folder: (folder / "model.safetensors").write_text("x"), "cannot be used"),
    ],
)
def test_an_encoder_with_parts_missing_is_refused_and_not_made_up(spoil, message):
    spoil(tiny_encoder("encoder"))
    with pytest.raises(InputError, match=message):
        named("encoder").job(Encoding(9, False)).kept(TEXTS)
