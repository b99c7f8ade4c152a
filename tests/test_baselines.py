"""What every answering model must do, and what defines the baselines and the joint model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain_baselines import PLAIN
from benchmarks.workload import SIZES, Workload, paper_settings
from vqa_pipeline.batching.loader import make_batch, with_texts
from vqa_pipeline.batching.shapes import Shape
from vqa_pipeline.features.record import Regions
from vqa_pipeline.inference.inspection import inspect
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.nn.counting import Counting
from vqa_pipeline.models.settings import NAMES, ModelSettings, keyed
from vqa_pipeline.pipeline.presets import compose

ENCODED = "text_encoder=any"
VARIANTS = [
    *NAMES,
    "butd butd.variant=original",
    "ban ban.counting=false",
    f"rada {ENCODED}",
    "rada rada.spatial=false rada.entities=false",
    "rada rada.semantic=false rada.relations=false rada.guided=false",
    "joint joint.fusion=concatenation",
    f"joint joint.question=gru joint.fusion=sum {ENCODED}",
    f"joint joint.question=mean joint.inputs=question {ENCODED}",
    "joint joint.inputs=picture",
    *(f"{name} question_encoder=any standardise=true" for name in NAMES if name != "mcan"),
]


def network_of(variant):
    torch.manual_seed(0)
    changes = [f"model.{change}" for change in f"name={variant}".split()]
    settings = ModelSettings.read(compose("demo", changes))
    width = 6 if settings.pretrained_encoder else 0
    sizes = replace(SIZES, text_width=width, state_width=6 * bool(settings.question_encoder))
    return build_network(settings, replace(sizes, description_words=9)).eval()


def batch_of(network, work, questions=slice(None), shape=None):
    numbers = np.arange(len(work.pictures))[questions]
    asked = work.token_ids[numbers]
    if network.sizes.state_width:  # with a first token, as an encoder adds
        asked = [np.cos(np.outer([1, *ids[ids > 0]], np.arange(6))).astype("f2") for ids in asked]
    batch = make_batch(asked, [work.pictures[n] for n in numbers], shape)
    if not network.settings.text:
        return batch
    texts = [np.random.default_rng(n).integers(1, 9, 2 + n) for n in numbers]
    if network.sizes.text_width:
        texts = [np.cos(np.outer(text, np.arange(6))).astype(np.float16) for text in texts]
    return with_texts(batch, texts, shape and 12)


def sorted_work(seed, questions):
    work = Workload.generate(seed, questions)
    first = work.pictures[0]  # with fewer regions than are counted among
    work.pictures[0] = replace(first, features=first.features[:3], boxes=first.boxes[:3])
    work.pictures.sort(key=lambda picture: len(picture.boxes))
    return work


def test_every_name_declares_parameters_that_exist():
    for name in NAMES:
        settings = paper_settings(name=name)
        assert set(settings.declaration.parameters.split()) <= set(keyed(settings.model_dump()))


@pytest.mark.parametrize("variant", VARIANTS)
def test_padding_filler_and_batch_mates_change_nothing(variant):
    network, work = network_of(variant), sorted_work(1, 5)
    work.token_ids[2] = 0  # a question with no words
    static = batch_of(network, work, shape=Shape(500, 16, 600, 104))
    static.features[~static.regions.row_is_real] = 9
    alone = torch.cat([network(batch_of(network, work, [n])) for n in range(5)])
    for batch in (static, batch_of(network, work)):
        torch.testing.assert_close(network(batch), alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_weight_gets_a_finite_gradient_in_bfloat16(variant):
    """Several processes would otherwise wait for the gradient that never comes."""
    network = network_of(f"{variant} dropout=0.3").train()
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(batch_of(network, sorted_work(2, 6)))
    logits.float().square().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_order_of_regions_means_nothing(variant):
    network, work = network_of(variant), sorted_work(3, 3)
    turned = [replace(p, features=p.features[::-1], boxes=p.boxes[::-1]) for p in work.pictures]
    logits = (network(batch_of(network, one)) for one in (work, replace(work, pictures=turned)))
    torch.testing.assert_close(*logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "variant",
    [*PLAIN, "butd butd.variant=original", "ban ban.counting=false", "counter lstm_width=512"],
)
def test_a_baseline_equals_its_plain_form_in_logits_and_gradients(variant):
    network, work = network_of(f"{variant} box_geometry=false"), sorted_work(4, 7)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    batch, results = batch_of(network, work), []
    assert len(batch.regions.masks) > 1
    for logits in (network(batch), PLAIN[network.settings.name](network, work.padded())):
        results.append([logits, *torch.autograd.grad(logits.sin().mean(), network.parameters())])
    torch.testing.assert_close(*results, atol=2e-4, rtol=2e-2)


@pytest.mark.parametrize(
    ("preset", "weights"),
    [  # of the peers' networks, less the layers that they make and never use
        ("mcan-large", 201_722_891),
        ("butd", 31_654_930),
        ("butd-original", 25_052_177),
        ("mfh", 101_902_477 - 2049 * 512),
        ("ban", 91_020_566 - 20_572 * 300 - 144),  # and less its fixed embedding
        ("counter", 20_288_283 - 144),
    ],
)
def test_weight_counts_of_the_published_recipes(preset, weights):
    with torch.device("meta"):
        network = build_network(ModelSettings.read(compose(preset)), SIZES)
    assert sum(parameter.numel() for parameter in network.parameters()) == weights


@pytest.mark.parametrize("name", NAMES)
def test_attention_is_shown_over_the_real_words_and_regions_of_models_that_have_it(name):
    network, work = network_of(name), sorted_work(5, 4)
    seen = inspect(network, batch_of(network, work))
    words = [] if name in ("joint", "butd", "counter") else (work.token_ids != 0).sum(1).tolist()
    regions = [] if name == "joint" else [len(picture.boxes) for picture in work.pictures]
    for weights, lengths in ((seen.word_weights, words), (seen.region_weights, regions)):
        assert [len(own) for own in weights] == lengths
        assert [own.sum() for own in weights] == pytest.approx([1] * len(lengths), abs=1e-5)


@given(st.lists(st.integers(1, 3), max_size=3), st.integers(1, 4), st.randoms())
def test_counter_counts_duplicate_boxes_once(copies, others, random):
    objects = [n for n, count in enumerate(copies) for _ in range(count)]
    regions = [(n, 30.0) for n in objects] + [(5 + n, -30.0) for n in range(others)]
    random.shuffle(regions)
    boxes = torch.tensor([[n, 0, n + 0.9, 1] for n, _ in regions]) / 10
    logits = torch.tensor([logit for _, logit in regions])
    count = Counting()(logits[None], boxes[None], torch.ones(1, len(boxes), dtype=torch.bool))[0]
    torch.testing.assert_close(count / count.sum(), torch.eye(11)[len(copies)], atol=1e-3, rtol=0)


@given(st.integers(0, 999))
def test_the_counting_functions_rise_from_0_to_1_whatever_their_weights(seed):
    counting, x = Counting(), torch.linspace(0, 1, 101)
    counting.rises.data = torch.randn(8, 16, generator=torch.manual_seed(seed))
    heights = np.pad(counting.rises[2].detach().abs().cumsum(0), (1, 0))
    expected = np.interp(x, np.linspace(0, 1, 17), heights / heights[-1])
    np.testing.assert_allclose(counting.f(3, x).detach(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "counts"), [("butd", False), ("joint", False), ("ban", True), ("counter", True)]
)
def test_only_the_models_that_count_tell_one_object_from_two_alike(name, counts):
    network, work = network_of(f"{name} box_geometry=false"), Workload.generate(6, 1)
    features, boxes = work.pictures[0].features[[0, 0]], np.float32([[0, 0, 4, 4], [5, 5, 9, 9]])
    one, two = (
        network(make_batch(work.token_ids, [Regions(features[:n], boxes[:n], 9, 9)]))
        for n in (1, 2)
    )
    assert torch.allclose(one, two, atol=1e-5) != counts


@pytest.mark.parametrize("name", ["joint", "mfh", "counter"])
def test_the_softmax_models_start_with_scores_that_add_up_to_about_one(name):
    network = network_of(name)
    totals = network(batch_of(network, sorted_work(0, 3))).sigmoid().sum(1)
    assert totals.tolist() == pytest.approx([1] * 3, abs=0.2)


def test_mfh_scores_two_blocks_of_unit_length_and_the_second_depends_on_the_first():
    network, blocks = network_of("mfh"), []
    batch = batch_of(network, sorted_work(7, 3))
    network.classifier.register_forward_pre_hook(lambda _, given: blocks.append(given))
    network(batch)
    for parameter in network.first.region.parameters():
        parameter.data *= -4  # which changes only the sign of both blocks
    network(batch)
    torch.testing.assert_close(torch.stack(blocks[0]).norm(dim=2), torch.ones(2, 3))
    torch.testing.assert_close(torch.stack(blocks[1]), -torch.stack(blocks[0]))


def test_ban_attends_to_pairs_with_one_softmax_for_each_glimpse():
    network, work, maps = network_of("ban"), Workload.generate(8, 1), []
    for glimpse in network.glimpses:
        glimpse.register_forward_pre_hook(lambda _, given: maps.append(given[4][0][0]))
    network(batch_of(network, work))
    first, second = maps
    assert first.shape == (len(work.pictures[0].boxes), (work.token_ids != 0).sum())
    assert [first.sum().item(), second.sum().item()] == pytest.approx([1, 1])
    assert not torch.allclose(first, second)
    assert not torch.allclose(first, first.sum(1, keepdim=True) * first.sum(0))


@pytest.mark.parametrize("fusion", ["product", "sum", "concatenation"])
def test_the_joint_model_is_the_papers_equations(fusion):
    net, work = network_of(f"joint joint.fusion={fusion} box_geometry=false"), sorted_work(9, 3)
    lstm, logits = torch.nn.LSTM(300, 64), net(batch_of(net, work))
    lstm.load_state_dict({f"{name}_l0": tensor for name, tensor in net.lstm.state_dict().items()})
    for ids, picture, found in zip(work.token_ids, work.pictures, logits, strict=True):
        _, (hidden, cell) = lstm(net.embedding(torch.from_numpy(ids[ids != 0])).tanh())
        q = net.project_words(torch.cat([hidden[0], cell[0]])).tanh()
        mean = torch.from_numpy(picture.features).float().mean(0)
        v = net.project_regions(mean / mean.square().mean().sqrt()).tanh()
        fused = {"product": q * v, "sum": q + v, "concatenation": torch.cat([q, v])}[fusion]
        torch.testing.assert_close(found, net.classifier(net.hidden(fused).tanh()))


@pytest.mark.parametrize("inputs", ["both", "question", "picture"])
def test_the_joint_models_controls_see_one_side_alone(inputs):
    network, work = network_of(f"joint joint.inputs={inputs}"), Workload.generate(10, 2)
    asked = network(make_batch(work.token_ids, work.pictures[:1] * 2))
    shown = network(make_batch(work.token_ids[[0, 0]], work.pictures))
    assert torch.allclose(*asked, atol=1e-6) == (inputs == "picture")
    assert torch.allclose(*shown, atol=1e-6) == (inputs == "question")
