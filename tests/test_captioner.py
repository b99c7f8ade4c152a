"""The captioner's network, its search, and Grad-CAM."""

import itertools

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional

from benchmarks import plain_captioner
from benchmarks.workload import stored_pictures
from vqa_pipeline.captioning.beam import beam_search
from vqa_pipeline.captioning.examples import CaptionExamples, as_maps
from vqa_pipeline.captioning.grad_cam import class_heats, grad_cam, word_heats
from vqa_pipeline.captioning.mrnn import MultimodalRnn
from vqa_pipeline.captioning.picture_network import Cbam, ScratchNetwork, VggTop
from vqa_pipeline.captioning.settings import LayerSettings
from vqa_pipeline.captioning.training import perplexity
from vqa_pipeline.extractors.vgg_stem import VggStem
from vqa_pipeline.features.record import as_stored
from vqa_pipeline.io.images import open_picture
from vqa_pipeline.runtime.device import choose_hardware

CPU = choose_hardware("float32")
LAYERS = LayerSettings(first_embedding=5, second_embedding=6, recurrent=7, multimodal=8, dropout=0)
WORDS = ["PAD", "UNK", "a", "b", "c"]


def captioner(seed, recurrence="gru", picture=None, words=5):
    torch.manual_seed(seed)
    network = MultimodalRnn(picture or ScratchNetwork(False), recurrence, LAYERS, words).eval()
    network.output.weight.data *= 8  # so that some words are far likelier than others
    return network


def trained(blocks):
    for parameter in blocks.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return blocks


@pytest.fixture(scope="module")
def vgg(reference):
    """The stem, three photographs' maps as a store holds them, and their pixels by timm."""
    stem = VggStem("vgg16.tv_in1k", CPU)
    files = sorted((reference / "data/coco-tiny-fullres/val2017").iterdir())[:3]
    pictures = [open_picture(file) for file in files]
    transform = timm.data.create_transform(
        224, interpolation="bilinear", crop_pct=1, crop_mode="squash"
    )
    return (
        stem,
        [as_stored(stem(p)) for p in pictures],
        torch.stack(list(map(transform, pictures))),
    )


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(["gru", "rnn"]))
@torch.no_grad()
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, recurrence):
    network = captioner(seed, recurrence)
    network.output.bias[0] -= 3  # or the best captions would all be short
    vectors = 3 * torch.randn(3, 256)
    every = [list(words) for n in range(1, 5) for words in itertools.product([2, 3, 4], repeat=n)]
    padded = torch.tensor([words + [0] * (5 - len(words)) for words in every])
    is_real = torch.arange(5) <= (padded != 0).sum(1, keepdim=True)
    found = beam_search(network, network.see(vectors), len(every), 4)
    for vector, caption, score in zip(vectors, *found, strict=True):
        chances, _ = plain_captioner.next_words(network, vector[None], padded.roll(1, 1))
        totals = (chances.gather(2, padded[..., None])[..., 0] * is_real).sum(1)
        assert (caption, score) == (
            every[totals.argmax()],
            pytest.approx(totals.max().item(), abs=1e-4),
        )


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 4))
@torch.no_grad()
def test_a_batch_is_searched_as_each_picture_is_alone(seed, beam):
    network = captioner(seed, words=9)
    vectors = 3 * torch.randn(5, 256)
    for vector, *found in zip(
        vectors, *beam_search(network, network.see(vectors), beam, 6), strict=True
    ):
        caption, score = plain_captioner.search(network, vector[None], beam, 6)
        assert found == [caption, pytest.approx(score, abs=1e-4)]


@torch.no_grad()
def test_vgg_with_fresh_cbam_blocks_keeps_imagenets_predictions(vgg):
    stem, cached, pixels = vgg
    top = VggTop(stem.vgg, cbam=True, dtype=torch.float32)
    ours, expected = top.classes(top(as_maps(cached))), stem.vgg(pixels)
    torch.testing.assert_close(ours, expected, atol=5e-3, rtol=0)
    assert torch.equal(ours.topk(5).indices, expected.topk(5).indices)
    assert all(name.startswith("blocks.") for name in top.state_dict())


@pytest.mark.parametrize("cbam", [True, False])
def test_the_cached_path_equals_the_uncached_one_in_loss_and_gradients(vgg, cbam):
    stem, cached, pixels = vgg
    network = captioner(
        0, picture=trained(VggTop(stem.vgg.requires_grad_(False), cbam, torch.float32))
    )
    ids, sentences = ["2", "0", "2", "1"], [["a"], ["b", "c", "new"], ["c", "a"], ["b"]]
    captions = torch.tensor([[2, 0, 0, 0], [3, 4, 1, 0], [4, 2, 0, 0], [3, 0, 0, 0]])
    with stored_pictures(cached) as store:
        examples = CaptionExamples.of(store, ids, sentences, WORDS)
        examples = examples.with_vectors_if_fixed(network.picture, CPU)
        assert (examples.vectors is None) == cbam
        batch, successors = examples.batch(np.array([1, 2, 0]), CPU.device)
        measured = perplexity(network, examples, CPU)
    vectors = plain_captioner.picture_vectors(stem.vgg, network, pixels)[[2, 0, 2, 1]]
    losses = (
        functional.cross_entropy(network(batch), successors),
        plain_captioner.loss(network, vectors, captions),
    )
    assert losses[0].item() == pytest.approx(losses[1].item(), abs=1e-3)
    assert measured == pytest.approx(losses[1].exp().item(), rel=2e-3)
    for ours, plain in zip(
        *(torch.autograd.grad(x, network.parameters()) for x in losses), strict=True
    ):
        assert ours.dist(plain) <= 0.03 * plain.norm()


def test_cbam_is_the_papers_equations_and_learns_from_its_start():
    torch.manual_seed(0)
    block, f = Cbam(32), torch.rand(2, 32, 9, 9)
    assert torch.equal(block(f), f)
    block(f).square().sum().backward()
    assert all(layer.weight.grad.abs().sum() > 0 for layer in (block.channel, block.spatial))

    def mlp(x):
        return block.channel(block.hidden(x.flatten(1)).relu())[..., None, None]

    trained(block)
    pools = functional.adaptive_avg_pool2d, functional.adaptive_max_pool2d
    refined = 2 * torch.sigmoid(mlp(pools[0](f, 1)) + mlp(pools[1](f, 1))) * f
    pooled = torch.cat([refined.mean(1, keepdim=True), refined.max(1, keepdim=True).values], 1)
    torch.testing.assert_close(block(f), 2 * block.spatial(pooled).sigmoid() * refined)


def test_grad_cam_of_a_linear_head_is_the_class_activation_map():
    maps, weights = torch.rand(1, 4, 3, 3), torch.tensor([1.0, -2, 0.5, 3])
    heat = grad_cam(maps, lambda m: m.sum((2, 3)) @ weights)
    np.testing.assert_allclose(heat, torch.einsum("pchw,c->phw", maps, weights).relu(), atol=1e-5)


def test_grad_cam_finds_an_object_where_it_is_and_fresh_blocks_change_nothing(vgg, reference):
    stem = vgg[0]
    bear = open_picture(reference / "data/coco-captions-256/val2014/COCO_val2014_000000000285.jpg")
    canvas = Image.new("RGB", (512, 512), "grey")
    canvas.paste(bear, (256, 0))
    without, with_it = class_heats(VggTop(stem.vgg, True, torch.float32), as_maps([stem(canvas)]))
    assert without.name == "brown bear"
    assert without.heat[:7, 7:].sum() > without.heat.sum() / 2  # in a quarter of the picture
    assert with_it.score == pytest.approx(without.score)


def test_each_words_heat_is_that_of_its_own_backward_pass():
    network, maps = captioner(0, picture=trained(ScratchNetwork(True))), torch.randn(1, 48, 24, 24)
    caption, last = [3, 2, 4], network.picture.last_map(maps).detach()
    for n, heat in enumerate(word_heats(network, maps, caption)):
        w, h = (rows[:, -1] for rows in network.read(torch.tensor([[0, *caption[:n]]])))

        def logit(m, w=w, h=h, word=caption[n]):
            return network.predict(w, h, network.from_picture(network.picture.vector(m)))[:, word]

        np.testing.assert_allclose(heat, grad_cam(last, logit)[0], atol=1e-4, rtol=1e-3)
