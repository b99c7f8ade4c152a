"""Features of pretrained vision encoders are what transformers and timm themselves give."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from PIL import Image
from torch.nn import functional

from tests.tiny_models import VISION, tiny_clip, tiny_encoder, tiny_siglip, tiny_timm
from vqa_pipeline.batching import encodings
from vqa_pipeline.batching.answer_embeddings import embed_answers
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.encoder import EncoderExtractor
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.runtime.device import choose_hardware

SIGLIP, BLIP = "google/siglip2-base-patch16-224", "Salesforce/blip-vqa-base"
DINO = "facebook/dinov2-small"


def picture(seed, size=(120, 90)):
    pixels = np.random.default_rng(seed).integers(256, size=(9, 12, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize(size)


def extractor(network, precision="float32", **changes):
    settings = {"network": str(network), "layer": -2, "size": None, "cells": 2} | changes
    return EncoderExtractor(settings, choose_hardware(precision))


def pixels_of(name, shown, **options):
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return processor(shown, return_tensors="pt", **options)["pixel_values"]


def quarters(patches):
    """[side * side, F] -> [4, F]"""
    half = round(len(patches) ** 0.5) // 2
    return patches.reshape(2, half, 2, half, -1).mean((1, 3)).flatten(0, 1)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4 * float(expected.abs().max()))


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "kind", "leading"),
    [(SIGLIP, "AutoModel", 0), (DINO, "AutoModel", 1), (BLIP, "BlipForQuestionAnswering", 1)],
)
def test_real_encoders_give_what_transformers_gives(name, kind, leading):
    network = getattr(transformers, kind).from_pretrained(name)
    network = getattr(network, "vision_model", network)
    output = network(pixel_values=pixels_of(name, picture(0)), output_hidden_states=True)
    features = extractor(name)(picture(0)).features
    assert_close(features[0], output.pooler_output[0])
    assert_close(features[1:], quarters(output.hidden_states[-2][0, leading:]))


@torch.no_grad()
def test_clips_pooled_embedding_is_projected_and_its_boxes_lie_in_its_crop():
    network = transformers.CLIPModel.from_pretrained(tiny_clip("clip"))
    expected = network.get_image_features(pixels_of("clip", picture(0)))
    regions = extractor("clip", layer=-1)(picture(0))
    assert_close(regions.features[0], functional.pad(expected.pooler_output[0], (0, 8)))
    assert_close(regions.features[1:], quarters(expected.last_hidden_state[0, 1:]))
    assert regions.boxes[:2].tolist() == [[24, 9, 96, 81], [24, 9, 60, 45]]  # 64 / 80 of 90
    strip = extractor("clip")(picture(0, (2, 60_000)))
    assert strip.height == 60_000


@torch.no_grad()
def test_a_size_shows_the_whole_picture():
    network = transformers.CLIPModel.from_pretrained(tiny_clip("clip")).vision_model
    square = picture(0).resize((96, 96), Image.Resampling.BICUBIC)
    pixels = pixels_of("clip", square, do_resize=False, do_center_crop=False)
    expected = network(pixels, interpolate_pos_encoding=True).last_hidden_state
    regions = extractor("clip", layer=-1, size=96)(picture(0))
    assert_close(regions.features[1:], quarters(expected[0, 1:]))
    assert regions.boxes[[0, 4]].tolist() == [[0, 0, 120, 90], [60, 45, 120, 90]]


@torch.no_grad()
@pytest.mark.parametrize("name", ["folder", "resnet18.a1_in1k"])
def test_timms_networks_give_what_timm_gives(name):
    is_vit = name == "folder"
    network = timm.create_model(f"local-dir:{tiny_timm(name)}" if is_vit else name, True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    last = network.forward_features(transform(picture(0))[None])
    features = extractor(name, layer=-1, cells=4 if is_vit else 7)(picture(0)).features
    assert_close(features[0], network.forward_head(last, pre_logits=True)[0])
    assert_close(features[1:], last[0, 1:] if is_vit else last[0].flatten(1).T)
    assert len(extractor(name, size=96)(picture(0)).features) == 5


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_batch_mates_change_no_bit(precision):
    own = extractor(tiny_siglip("siglip"), precision)
    own.batch_size = 4
    pictures = [picture(n, (50 + 9 * n, 70)) for n in range(4)]
    for together, one in zip(own.extract(pictures), pictures, strict=True):
        np.testing.assert_array_equal(together.features, own(one).features)


@torch.no_grad()
@pytest.mark.parametrize("name", [SIGLIP, "clip"])
def test_answers_are_embedded_as_transformers_does_it_and_only_once(name, capsys, monkeypatch):
    tiny_clip("clip")
    network = transformers.AutoModel.from_pretrained(name)
    tokeniser = transformers.AutoTokenizer.from_pretrained(name)
    prompts = ["a photo of cat.", "a photo of garbage bin."]
    ids = tokeniser(prompts, padding="max_length", max_length=64, return_tensors="pt")["input_ids"]
    expected = network.get_text_features(ids).pooler_output
    found = embed_answers(Pretrained.named("", name), ["cat", "garbage_bin"], 800)
    np.testing.assert_allclose(found[:, : expected.shape[1]], expected, atol=1e-3, rtol=1e-3)
    monkeypatch.setattr(encodings, "hash_code", lambda *_: "edited")
    assert torch.equal(embed_answers(Pretrained.named("", name), ["cat"], 800), found[:1])
    assert "Encoding 0 of 1 answers" in capsys.readouterr().out


def without_a_layer(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights["vision_model.post_layernorm.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")


def masked_autoencoder(folder):
    transformers.ViTMAEModel(transformers.ViTMAEConfig(**VISION)).save_pretrained(folder)


def with_code_of_its_own(folder):
    (folder / "own.py").write_text("open('ran', 'w')")
    auto_map = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (without_a_layer, {}, "no weights for vision_model.post_layernorm"),
        (with_code_of_its_own, {}, "cannot be used"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), {}, "cannot be used"),
        (tiny_encoder, {}, "not a vision encoder"),
        (masked_autoencoder, {}, "random numbers"),
        (str, {"layer": -9}, "gives no layer -9"),
    ],
)
def test_what_is_no_whole_vision_encoder_is_refused(spoil, changes, message):
    spoil(tiny_siglip("siglip"))
    with pytest.raises(InputError, match=f"features.encoder.network .*{message}"):
        extractor("siglip", **changes)(picture(0))
    assert not Path("ran").exists()
