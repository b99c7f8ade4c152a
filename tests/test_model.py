from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from benchmarks.plain_model import PlainModel, in_package_layout
from benchmarks.workload import SIZES, Workload, paper_settings
from tests.recipes import recipe_weights
from vqa_pipeline.batching.loader import make_batch
from vqa_pipeline.batching.shapes import Shape
from vqa_pipeline.features.record import Regions
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.models.mcan_weights import convert_weights, shape_of
from vqa_pipeline.models.nn.kernels import Linear, dropout
from vqa_pipeline.models.nn.packing import Packing
from vqa_pipeline.models.settings import ModelSettings, Sizes
from vqa_pipeline.pipeline.presets import compose

ABLATIONS = {
    "a": {"question_slots": 0, "region_slots": 0, "levels": "last"},
    "b": {"question_slots": 5, "region_slots": 3, "levels": "last"},
    "c": {"question_slots": 0, "region_slots": 0, "levels": "all"},
    "d": {"question_slots": 5, "region_slots": 3, "levels": "all"},
}
SMALL = {
    "width": 32,
    "lstm_width": 32,
    "heads": 4,
    "encoder_layers": 3,
    "decoder_layers": 2,
    "feed_forward_width": 48,
    "pool_width": 24,
    "fused_width": 40,
}


def small_model(**changes):
    torch.manual_seed(0)
    return build_network(
        paper_settings(**SMALL | changes), replace(SIZES, description_words=9)
    ).eval()


def loss_of(logits, targets):
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_fast_model_equals_the_plain_one_in_logits_and_gradients(ablation):
    torch.manual_seed(0)
    settings, work = paper_settings(**SMALL, **ABLATIONS[ablation]), Workload.generate(0, 7)
    work.pictures.sort(key=lambda picture: len(picture.boxes))
    assert len(make_batch(work.token_ids, work.pictures).regions.masks) > 1
    plain, fast = PlainModel(settings, SIZES).eval(), CrossMemoryModel(settings, SIZES).eval()
    for parameter in plain.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)  # norms start alike
    fast.load_state_dict(in_package_layout(plain.state_dict()))

    expected, logits = plain(*work.padded()), fast(make_batch(work.token_ids, work.pictures))
    torch.testing.assert_close(logits, expected, atol=2e-5, rtol=0)
    loss_of(expected, work.targets).backward()
    loss_of(logits, work.targets).backward()
    torch.testing.assert_close(
        {name: parameter.grad for name, parameter in fast.named_parameters()},
        in_package_layout({name: parameter.grad for name, parameter in plain.named_parameters()}),
        atol=1e-3,
        rtol=1e-3,
    )


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_padding_filler_and_batch_mates_change_nothing(ablation):
    model = small_model(**ABLATIONS[ablation], box_geometry=True, lstm_width=20)
    work = Workload.generate(1, 5)
    work.token_ids[2] = 0  # a question with no words
    batch = make_batch(work.token_ids, work.pictures, Shape(500, 16, 600, 104))
    batch.features[~batch.regions.row_is_real] = 9
    together = model(batch)
    for index, picture in enumerate(work.pictures):
        alone = model(make_batch(work.token_ids[[index]], [picture]))
        torch.testing.assert_close(together[index], alone[0], atol=2e-5, rtol=0)


def test_ablation_a_gives_the_logits_of_mcan(reference):
    weights = convert_weights(recipe_weights(reference / "golden/mcan/manifest.json"))
    settings, sizes = shape_of(weights, heads=8)
    assert (settings, sizes) == (
        ModelSettings.read(compose("mcan-small")).model_copy(update={"options": None}),
        Sizes(200, 300, 2048, 64),
    )
    model = CrossMemoryModel(settings, sizes).eval()
    model.load_state_dict(weights)

    golden = np.load(reference / "golden/mcan/batch.npz")
    pictures = [
        Regions(features[:count].astype(np.float32) / 4, np.zeros((count, 4), np.float32), 1, 1)
        for features, count in zip(golden["features_x4"], golden["region_counts"], strict=True)
    ]
    with torch.no_grad():
        logits = model(make_batch(golden["token_ids"], pictures))
    np.testing.assert_allclose(logits, golden["logits"], atol=2e-4, rtol=0)
    loss = loss_of(logits, torch.from_numpy(golden["targets"]))
    assert loss.item() == pytest.approx(golden["loss"], abs=2e-3)


def test_weight_counts_at_the_papers_size():
    def count(**changes):
        with torch.device("meta"):
            model = CrossMemoryModel(paper_settings(**changes), SIZES)
        return sum(parameter.numel() for parameter in model.parameters())

    mcan_small, slots, gates = 57_812_491, 12 * 2 * 40 * 512, 36 * (1024 * 512 + 512)
    assert count(**ABLATIONS["a"]) == mcan_small
    assert count() == mcan_small + slots + gates


@pytest.mark.parametrize("box_geometry", [False, True])
def test_boxes_reach_the_model_only_when_asked_for(box_geometry):
    model, work = small_model(box_geometry=box_geometry), Workload.generate(2, 3)
    batch = make_batch(work.token_ids, work.pictures)
    assert torch.equal(model(batch), model(batch._replace(boxes=1 - batch.boxes))) != box_geometry


def test_bfloat16_stays_close_to_float32():
    model, work = small_model(), Workload.generate(3, 4)
    with torch.autocast("cpu", torch.bfloat16):
        reduced = model(make_batch(work.token_ids, work.pictures))
    assert reduced.dtype == torch.bfloat16
    exact = model(make_batch(work.token_ids, work.pictures))
    torch.testing.assert_close(reduced.float(), exact, atol=0.06, rtol=0)


def test_no_shape_depends_on_a_value():
    """Tensors on the meta device have no values, so any such step would fail."""
    work = Workload.generate(4, 3)
    batch = torch.utils._pytree.tree_map(
        lambda tensor: tensor.to("meta"), make_batch(work.token_ids, work.pictures)
    )
    model = small_model().train().to("meta")
    model(batch).sum().backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in model.parameters())


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(0, 3)), min_size=1, max_size=8),
    st.integers(0, 40),
)
def test_packing_round_trips_rows_and_their_gradients(lengths_and_spare_places, filler):
    lengths, spare = np.array(lengths_and_spare_places).T
    real = lengths.sum()
    packing = Packing.of(lengths, real + filler, lengths + spare)
    rows = torch.arange(1.0, real + filler + 1)[:, None].requires_grad_()
    groups = packing.pad(rows)
    sequences = [places[real] for group in groups for places, real in zip(*group, strict=True)]
    for sequence, expected in zip(sequences, rows[:real].split(lengths.tolist()), strict=True):
        assert torch.equal(sequence, expected)
    assert torch.equal(packing.as_one(rows)[packing.mask], rows[:real])
    numbers = torch.arange(len(lengths))[:, None]
    assert (
        packing.spread(numbers)[:real, 0].tolist() == numbers[:, 0].numpy().repeat(lengths).tolist()
    )
    packed = packing.pack([padded for padded, _ in groups])
    assert torch.equal(packed[:real], rows[:real])
    (packed[:real] ** 2 / 2).sum().backward()
    assert torch.equal(rows.grad, rows * packing.row_is_real[:, None])


def test_large_linear_layers_equal_torchs_in_values_and_gradients():
    torch.manual_seed(0)
    layer, x = Linear(300, 200), torch.randn(200, 3, 300, requires_grad=True)
    results = []
    for y in (layer(x), functional.linear(x, layer.weight, layer.bias)):
        results.append([y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_in_every_position_and_keeps_the_mean(rate, dtype):
    torch.manual_seed(0)
    ones = torch.ones(100_001, 4, dtype=dtype, requires_grad=True)
    dropped = dropout(ones, rate)
    np.testing.assert_allclose((dropped == 0).float().mean(0), rate, atol=0.005)
    assert dropped.float().mean().item() == pytest.approx(1, abs=0.007)
    dropped.sum().backward()
    assert torch.equal(ones.grad, dropped)
    assert not torch.equal(dropout(ones, rate), dropped)
