"""What the report and the comparison compute, against values worked out another way."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from benchmarks.plain_model import PlainModel, in_package_layout
from benchmarks.workload import SIZES, Workload, paper_settings
from tests.test_model import ABLATIONS, SMALL
from vqa_pipeline.batching.loader import make_batch
from vqa_pipeline.evaluation.comparison import difference
from vqa_pipeline.inference.explain import WeightedRegion
from vqa_pipeline.inference.inspection import inspect
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.reports.drawing import draw_attention


def test_weights_gates_and_slot_shares_are_the_plain_models():
    torch.manual_seed(0)
    settings, work = paper_settings(**SMALL, **ABLATIONS["d"]), Workload.generate(0, 6)
    work.pictures.sort(key=lambda picture: len(picture.boxes))
    plain, fast = PlainModel(settings, SIZES).eval(), CrossMemoryModel(settings, SIZES).eval()
    for parameter in plain.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    fast.load_state_dict(in_package_layout(plain.state_dict()))
    outputs = {}
    for name, module in plain.named_modules():
        module.register_forward_hook(lambda _, __, y, name=name: outputs.update({name: y}))
    token_ids, _, _, is_region = work.padded()
    with torch.no_grad():
        plain(*work.padded())
    is_word = token_ids != 0

    seen = inspect(fast, make_batch(work.token_ids, work.pictures))
    for found, name, is_real in (
        (seen.region_weights, "pool_regions.score", is_region),
        (seen.word_weights, "pool_words.score", is_word),
    ):
        for weights, scores, real in zip(found, outputs[name], is_real, strict=True):
            np.testing.assert_allclose(weights, scores[real, 0].softmax(0), atol=1e-4)
    gate = outputs["decoder.1.gates.2"][is_region].sigmoid().mean().item()
    assert seen.gates[1][2] == pytest.approx(gate, abs=1e-4)
    for use, name, is_real, slots in (
        (seen.region_slots[1], "decoder.1", is_region, 3),
        (seen.word_slots[2], "encoder.2", is_word, 5),
    ):
        shares = outputs[f"{name}.attention.dropout"][..., -slots:].sum(-1).mean(1)
        even = (slots / (slots + is_real.sum(1, keepdim=True))).expand_as(is_real)
        expected = (shares[is_real].mean().item(), even[is_real].mean().item())
        assert (use.share, use.if_even) == pytest.approx(expected, abs=1e-4)


def paired(random, pictures, each, gain):
    """All of a picture's questions go the same way, so a picture is the only true sample."""
    first = random.random(pictures) < 0.6
    second = np.where(
        random.random(pictures) < 0.3, random.random(pictures) < 0.6 + gain / 0.3, first
    )
    columns = {
        "image_id": np.arange(pictures),
        "accuracy": 1.0 * first,
        "second_accuracy": 1.0 * second,
    }
    return pd.DataFrame({name: values.repeat(each) for name, values in columns.items()})


def test_the_interval_is_the_textbooks_for_pictures_and_not_for_questions():
    frame = paired(np.random.default_rng(0), 2000, 9, 0.03)
    gains = 100 * (frame.second_accuracy - frame.accuracy)[::9]
    reach = 1.96 * gains.std() / len(gains) ** 0.5
    expected = (gains.mean() - reach, gains.mean() + reach)
    assert difference(frame).interval == pytest.approx(expected, abs=0.15)


def test_equal_models_are_called_different_about_one_time_in_twenty():
    random = np.random.default_rng(1)
    assert 6 <= sum(difference(paired(random, 500, 4, 0)).is_clear for _ in range(300)) <= 26
    assert difference(paired(random, 1, 4, 0)).interval is None


@pytest.mark.parametrize("size", [(200, 100), (3000, 2), (1, 1)])
def test_the_attended_region_stays_bright_and_the_rest_is_dimmed(size):
    width, height = size
    regions = [WeightedRegion([0.6 * width, 0, 2 * width, height], 0.99, "a\nb")]
    regions.append(WeightedRegion([0.4 * width, height, -5, 0], 0.01, None))
    drawn = draw_attention(Image.new("RGB", size, "white"), size, regions, 400)
    assert max(drawn.size) == 400
    if drawn.height > 100:
        assert drawn.getpixel((320, 150))[0] == 255
        assert drawn.getpixel((80, 150))[0] < 150
