import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.conftest import needs_detectron2
from tests.recipes import recipe_weights
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.resources import Input
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.device import choose_hardware

pytestmark = needs_detectron2

HEAD = "roi_heads.box_predictor"
NARROW_CONFIG = """
_BASE_: {base}
MODEL:
  WEIGHTS: detectron2://never/fetched.pkl
  RESNETS: {{STEM_OUT_CHANNELS: 4, WIDTH_PER_GROUP: 4, RES2_OUT_CHANNELS: 16}}
  ROI_HEADS: {{NUM_CLASSES: 3}}
  PIXEL_STD: [64.0, 64.0, 64.0]
INPUT: {{MIN_SIZE_TEST: 96}}
"""


def params_with(changes):
    return compose("base", [f"{key}={value}" for key, value in changes.items()])


def convert(changes):
    from vqa_pipeline.extractors.faster_rcnn.published import convert_checkpoint

    return convert_checkpoint(DetectorSettings.read(params_with(changes)))


def visual_genome(reference, weights):
    names = reference / "data/vocabularies"
    return {
        "detector.visual_genome.weights": weights,
        "detector.visual_genome.objects": names / "vg_objects_vocab.txt",
        "detector.visual_genome.attributes": names / "vg_attributes_vocab.txt",
    }


def write_narrow_detector(folder, base="COCO-Detection/faster_rcnn_R_50_C4_1x.yaml"):
    """A config on one of the model zoo's, and a checkpoint as detectron2's trainer saves it."""
    from detectron2 import model_zoo
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model

    (folder / "narrow.yaml").write_text(NARROW_CONFIG.format(base=model_zoo.get_config_file(base)))
    config = get_cfg()
    config.merge_from_file(folder / "narrow.yaml")
    config.MODEL.DEVICE = "cpu"
    torch.manual_seed(0)
    stock = build_model(config).eval()
    torch.save({"model": stock.state_dict(), "iteration": 9}, folder / "narrow.pth")
    changes = {
        "detector.source": "detectron2",
        "detector.detectron2.config": folder / "narrow.yaml",
        "detector.detectron2.weights": folder / "narrow.pth",
    }
    return changes, stock


@pytest.fixture(scope="module")
def weights(reference):
    return recipe_weights(reference / "golden/detector/manifest.json")


@pytest.fixture(scope="module")
def extractor_for(reference, weights, tmp_path_factory):
    from vqa_pipeline.extractors.faster_rcnn.network import save_detector
    from vqa_pipeline.extractors.faster_rcnn.regions import RegionExtractor

    folder = tmp_path_factory.mktemp("visual-genome")
    counters = {"backbone.stem.conv1.norm.num_batches_tracked": torch.tensor(0)}
    torch.save(weights | counters, folder / "pytorch_model.bin")

    def extractor_for(short_side, long_side, proposals, least, most, precision="float32"):
        changes = visual_genome(reference, folder / "pytorch_model.bin")
        changes |= {"detector.short_side": short_side, "detector.long_side": long_side}
        save_detector(folder / "out", *convert(changes))
        limits = {"proposals": proposals, "min_regions": least, "max_regions": most}
        settings = FeatureSettings.read(params_with({})).model_copy(update=limits)
        return RegionExtractor(
            RegionExtractor.settings_in(settings), choose_hardware(precision), folder / "out"
        )

    return extractor_for


def golden_case(reference, case):
    folder = reference / "golden/detector"
    picture = decode_picture((folder / f"{case.removesuffix('_full')}.png").read_bytes())
    return np.load(folder / f"{case}.npz"), picture


@pytest.mark.parametrize("case", ["wide", "tall"])
@pytest.mark.parametrize(("limits", "kept"), [((10, 100), "keep_10_100"), ((36, 36), "keep_36")])
def test_regions_equal_the_reference_codes(reference, extractor_for, case, limits, kept):
    golden, picture = golden_case(reference, case)
    extractor = extractor_for(224, 352, 64, *limits)
    regions, kept = extractor(picture), golden[kept]
    np.testing.assert_allclose(regions.boxes, golden["boxes"][kept], atol=0.01, rtol=0)
    np.testing.assert_allclose(regions.features, golden["features"][kept], atol=3e-3, rtol=0)
    for labels, name in ((regions.objects, "class"), (regions.attributes, "attr")):
        np.testing.assert_array_equal(labels.ids, golden[f"{name}_ids"][kept])
        np.testing.assert_allclose(labels.scores, golden[f"{name}_scores"][kept], atol=1e-4, rtol=0)
    assert (extractor.object_names[0], len(extractor.attribute_names)) == ("yolk", 400)
    assert "gray" in extractor.attribute_names  # the first of its synonyms, `gray,grey`
    assert "," not in "".join(extractor.object_names + extractor.attribute_names)


@pytest.mark.parametrize(
    ("case", "sizes"),
    [("wide", (224, 352, 64)), ("tall", (224, 352, 64)), ("wide_full", (600, 1000, 300))],
)
@torch.inference_mode()
def test_every_proposal_and_its_features(reference, extractor_for, case, sizes):
    from vqa_pipeline.extractors.faster_rcnn.network import network_input

    golden, picture = golden_case(reference, case)
    extractor = extractor_for(*sizes, 10, 64)
    pixels, scales = network_input(picture, extractor.config)
    assert list(pixels.shape[1:]) == golden["resized_size"].tolist()
    np.testing.assert_allclose(scales, golden["scale"], rtol=1e-7)
    res4 = extractor.feature_map(pixels)
    np.testing.assert_allclose(res4[0, ::64], golden["res4_slice"], atol=1e-4, rtol=0)

    # Some objectness scores are within rounding of each other, so proposals match as a set.
    expected = torch.tensor(golden["proposals"])
    distances = torch.cdist(extractor.propose(res4, pixels), expected, p=torch.inf)
    assert max(distances.min(0).values.max(), distances.min(1).values.max()) < 0.01
    features = extractor.describe(res4, expected)[:, :: 2048 // golden["features"].shape[1]]
    np.testing.assert_allclose(features, golden["features"], atol=3e-3, rtol=0)


def test_the_unc_ports_pickle_loads_with_or_without_attributes(reference, weights):
    arrays = {k: v.numpy() for k, v in weights.items() if "attr" not in k and "embedding" not in k}
    Path("port.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "x"}, protocol=2))
    description, network = convert(visual_genome(reference, "port.pkl"))
    assert description.attribute_names == []
    assert all(torch.equal(tensor, weights[key]) for key, tensor in network.state_dict().items())


def test_keys_that_do_not_fit_are_listed(reference, weights):
    changed = {key: value for key, value in weights.items() if "cell_anchors" not in key}
    torch.save(
        changed | {"extra.weight": torch.ones(1), f"{HEAD}.fc_attr.bias": torch.ones(3)}, "w.bin"
    )
    message = (
        r"missing: \S+cell_anchors.0; unexpected: extra.weight; "
        r"of the wrong shape: \S+fc_attr.bias is \[3\], not \[512\]"
    )
    with pytest.raises(InputError, match=message):
        convert(visual_genome(reference, "w.bin"))


@pytest.mark.parametrize(
    ("shapes", "port"),
    [
        ({f"{HEAD}.attr_linear1.weight": 1}, "MILVLG"),
        (
            {
                "proposal_generator.rpn_head.objectness_logits.weight": 24,
                "proposal_generator.rpn_head.anchor_deltas.weight": 48,
            },
            "MILVLG",
        ),
        ({"conv1_w": 1}, "Caffe2"),
    ],
)
def test_other_ports_are_refused_by_name(shapes, port):
    torch.save({"model": {key: torch.ones(size) for key, size in shapes.items()}}, "w.pth")
    with pytest.raises(InputError, match=f"has the layout of {port}"):
        convert({"detector.visual_genome.weights": "w.pth"})


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("code-ran",)


@pytest.mark.parametrize("name", ["w.pkl", "w.pth"])
def test_code_in_a_pickle_is_never_run(name):
    from vqa_pipeline.extractors.faster_rcnn.published import read_weights

    Path("w.pkl").write_bytes(pickle.dumps({"model": MakesAFolder()}))
    torch.save({"model": MakesAFolder()}, "w.pth")
    with pytest.raises(InputError, match=r"would run posix\.mkdir|more than tensors"):
        read_weights(Input("weights", name))
    assert not Path("code-ran").exists()


def test_any_c4_config_gives_what_stock_detectron2_does(tmp_path):
    changes, stock = write_narrow_detector(tmp_path)
    description, network = convert(changes)
    assert description.object_names == ["0", "1", "2"]
    image = [{"image": torch.rand(3, 96, 128) * 255}]
    with torch.no_grad():
        ours, theirs = (model(image)[0]["instances"] for model in (network, stock))
    assert len(theirs)
    assert torch.equal(ours.pred_boxes.tensor, theirs.pred_boxes.tensor)

    changes, _ = write_narrow_detector(tmp_path, "COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    with pytest.raises(InputError, match=r"not a C4 Faster R-CNN .* StandardROIHeads"):
        convert(changes)
