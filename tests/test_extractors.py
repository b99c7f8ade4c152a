import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.ops import box_iou, roi_pool
from torchvision.ops import roi_align as stock_roi_align

from tests.conftest import needs_detectron2
from vqa_pipeline.datasets.image_index import Picture
from vqa_pipeline.datasets.scenes.drawing import compose_scene, draw_png
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.base import load_extractor
from vqa_pipeline.extractors.blank import BlankExtractor
from vqa_pipeline.extractors.extract import extract_store
from vqa_pipeline.extractors.faster_rcnn.pooling import pooling_table, roi_align
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.grid import GridExtractor
from vqa_pipeline.extractors.imagenet import load_imagenet
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features import FeatureStore, cache
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import choose_hardware

BASE, DEMO = (compose(name) for name in ("base", "demo"))
CPU = choose_hardware("float32")


def drawn(seed):
    scene = compose_scene(Random(seed))
    boxes = [[s.x - s.radius, s.y - s.radius, s.x + s.radius, s.y + s.radius] for s in scene.shapes]
    return draw_png(scene, Random(seed)), boxes, [shape.colour for shape in scene.shapes]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    from vqa_pipeline.extractors.faster_rcnn.network import save_detector
    from vqa_pipeline.extractors.faster_rcnn.training import BoxedPicture, train_detector

    settings, folder = DetectorSettings.read(DEMO), tmp_path_factory.mktemp("detector") / "out"
    pictures = [
        BoxedPicture("", lambda data=data: data, *truth) for data, *truth in map(drawn, range(300))
    ]
    training = settings.training.model_copy(update={"steps": 600, "batch_size": 4})
    settings = settings.model_copy(update={"training": training})
    save_detector(
        folder, *train_detector(pictures, settings, CPU.device, Checkpoint(folder.parent))
    )
    return folder


@needs_detectron2
def test_a_trained_detector_finds_and_names_shapes_in_new_and_larger_pictures(detector):
    extractor, found = load_extractor("regions", FeatureSettings.read(DEMO), detector), []
    for data, boxes, colours in map(drawn, range(1000, 1030)):
        picture = decode_picture(data)
        regions = extractor(picture.resize((3 * picture.width, 3 * picture.height)))
        overlap, nearest = box_iou(3 * torch.tensor(boxes), torch.tensor(regions.boxes)).max(1)
        names = np.array(extractor.object_names)[regions.objects.ids[nearest.numpy()]]
        found += ((overlap.numpy() > 0.5) & (names == colours)).tolist()
    assert np.mean(found) > 0.75


@needs_detectron2
def test_the_fast_extractor_equals_stock_detectron2(detector):
    from detectron2.structures import Boxes

    from vqa_pipeline.extractors.faster_rcnn.network import load_detector, network_input

    picture = decode_picture(drawn(2000)[0])
    settings = FeatureSettings.read(DEMO).model_copy(update={"precision": "float32"})
    regions = load_extractor("regions", settings, detector)(picture)
    description, stock = load_detector(detector)
    pixels, scales = network_input(picture, description.full_config())
    with torch.no_grad():
        res4 = stock.backbone(stock.preprocess_image([{"image": pixels}]).tensor)["res4"]
        boxes = [Boxes(torch.tensor(regions.boxes * scales))]
        expected = stock.roi_heads._shared_roi_transform([res4], boxes).mean((2, 3))
    np.testing.assert_allclose(regions.features, expected, atol=1e-3)


@needs_detectron2
@pytest.mark.parametrize("size", [(1, 1), (5000, 2), (3, 900)])
def test_tiny_and_very_long_pictures_have_regions_within_them(detector, size):
    extractor = load_extractor("regions", FeatureSettings.read(DEMO), detector)
    regions = extractor(Image.new("RGB", size, "red"))
    assert len(regions.boxes)
    assert np.all((regions.boxes >= 0) & (regions.boxes <= 1.01 * np.array(2 * size)))


@needs_detectron2
def test_an_imagenet_start_computes_what_timms_resnet_does():
    from vqa_pipeline.extractors.faster_rcnn.untrained import untrained_network

    settings = DetectorSettings.read(BASE)
    _, network = untrained_network(settings, ["cat"])
    pixels = torch.rand(3, 64, 96, generator=torch.Generator().manual_seed(0)) * 255
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        res4 = network.backbone(network.preprocess_image([{"image": pixels}]).tensor)["res4"]
        resnet, _ = load_imagenet("resnet50.a1_in1k", "")
        expected = resnet.forward_features((pixels[None] / 255 - mean) / deviation)
        torch.testing.assert_close(network.roi_heads.res5(res4), expected, atol=2e-3, rtol=1e-3)

    other = settings.training.model_copy(update={"start": "resnet18.a1_in1k"})
    with pytest.raises(InputError, match="not a bottleneck ResNet"):
        untrained_network(settings.model_copy(update={"training": other}), ["cat"])


def test_grid_features_keep_imagenets_opinion_of_a_photograph(reference):
    from timm.data import ImageNetInfo

    extractor = GridExtractor({"network": "resnet18.a1_in1k", "size": 224, "cells": 7}, CPU)
    path = reference / "data/vqa2-mini-fullres/train2014/COCO_train2014_000000000034.jpg"
    features = torch.tensor(extractor(decode_picture(path.read_bytes())).features)
    label = extractor.network.fc(features.mean(0)).argmax().item()
    assert ImageNetInfo().index_to_description(label) == "zebra"


def test_a_grid_cell_describes_its_own_box():
    extractor = GridExtractor({"network": "resnet18.a1_in1k", "size": 384, "cells": 2}, CPU)
    blank = Image.new("RGB", (400, 200), "grey")
    marked = blank.copy()
    marked.paste(decode_picture(drawn(0)[0]).resize((100, 50)), (280, 10))
    before, after = extractor(blank), extractor(marked)
    most_changed = np.abs(after.features - before.features).sum(1).argmax()
    assert after.boxes[most_changed].tolist() == [200, 0, 400, 100]


def test_an_unknown_network_is_never_replaced_by_random_weights():
    settings = FeatureSettings.read(compose("base", ["features.grid.network=resnet5"]))
    with pytest.raises(InputError, match=r"features\.grid\.network is 'resnet5'"):
        load_extractor("grid", settings, Path())


@given(
    st.integers(0, 2**32 - 1), st.integers(1, 64), st.integers(1, 64), st.sampled_from([1, 7, 14])
)
def test_pooling_by_table_equals_torchvisions_roi_pool(seed, height, width, size):
    random = torch.Generator().manual_seed(seed)
    feature_map = torch.randn(3, height, width, generator=random)
    corners = torch.rand(20, 2, 2, generator=random).sort(1).values * torch.tensor([width, height])
    boxes = torch.cat([corners, (2 * corners).round() / 2]).flatten(1)
    table, rows = pooling_table(feature_map, boxes, size)
    assert torch.equal(table[rows].permute(0, 3, 1, 2), roi_pool(feature_map[None], [boxes], size))


class SensitiveExtractor(BlankExtractor):
    """Its boxes or its features move when it runs in bfloat16."""

    def __init__(self, box_shift, feature_shift):
        super().__init__({}, choose_hardware("bfloat16"))
        self.shifts, self.calls = np.array([box_shift, feature_shift]), 0

    def __call__(self, picture):
        self.calls += 1
        box, feature = self.shifts * (self.hardware.precision == "bfloat16")
        return Regions(np.array([[1, feature]]), np.array([[0, 0, 99, 99]]) + box, 200, 200)


@pytest.mark.parametrize(
    ("shifts", "kept"), [((1, 2**-6), 2**-6), ((1, 0.25), 0), ((30, 2**-6), 0)]
)
def test_bfloat16_is_used_only_if_it_agrees_with_float32(shifts, kept, capsys):
    pictures = [Picture(str(n), str(n), lambda: drawn(0)[0]) for n in range(6)]
    for count in (5, 6):
        extractor = SensitiveExtractor(*shifts)
        extract_store(Path("out"), pictures[:count], extractor, "auto", FaultPolicy(False, ""))
        assert ("so it runs in float32" in capsys.readouterr().out) == (not kept)
    assert extractor.calls == 1  # the verdict is kept with the features
    assert {regions.features[0, 1] for regions in FeatureStore("out").values()} == {kept}


@given(
    st.integers(0, 2**32 - 1),
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
    st.sampled_from([1, 6, 14]),
    st.sampled_from([0, 2]),
)
def test_roi_align_by_table_equals_torchvisions_with_its_gradient(seed, sides, size, samples):
    random = torch.Generator().manual_seed(seed)
    maps = torch.randn(2, 3, *sides, generator=random).requires_grad_()
    corners = 1.4 * torch.rand(20, 2, 2, generator=random).sort(1).values - 0.2  # some lie outside
    boxes = (corners * torch.tensor(sides[::-1])).flatten(1)
    boxes[0, 2:] = boxes[0, :2]
    map_of_box = torch.arange(20) % 2
    rois = torch.cat([map_of_box[:, None], boxes], dim=1)
    results = [
        (pooled, torch.autograd.grad(pooled.sin().sum(), maps))
        for pooled in (
            roi_align(maps, boxes - 0.5, map_of_box, size, samples),
            stock_roi_align(maps, rois, size, sampling_ratio=samples, aligned=True),
        )
    ]
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-4)


@needs_detectron2
def test_a_device_short_of_memory_gives_the_same_regions(detector):
    def refuse_many(_, inputs):
        if len(inputs[0]) > 5:
            raise torch.OutOfMemoryError

    extractor = load_extractor("regions", FeatureSettings.read(DEMO), detector)
    extractor.hardware, picture = CPU, decode_picture(drawn(1000)[0])
    expected = extractor(picture)
    extractor.network.roi_heads.res5.register_forward_pre_hook(refuse_many)
    np.testing.assert_allclose(extractor(picture).features, expected.features, atol=1e-4)
    assert extractor.chunks.size == 4


def test_skipped_pictures_move_no_shard_when_extraction_is_interrupted(monkeypatch):
    def read(number):
        if number in stops:
            stops.clear()
            raise KeyboardInterrupt
        return b"damaged" if number == 1 else drawn(0)[0]

    def shards(name):
        monkeypatch.chdir(tempfile.mkdtemp(name, dir=home))
        arguments = (
            Path("store"),
            pictures,
            BlankExtractor({}, CPU),
            "float32",
            FaultPolicy(True, ""),
        )
        with suppress(KeyboardInterrupt):
            extract_store(*arguments)
        extract_store(*arguments)
        return sorted(path.name for path in Path("store/shards").iterdir())

    monkeypatch.setattr(cache, "PICTURES_IN_SHARD", 3)
    pictures = [Picture(str(n), f"key{n}", partial(read, n)) for n in range(11)]
    home, stops = Path.cwd(), {7}
    assert shards("interrupted") == shards("undisturbed")


def test_the_last_hidden_layer_is_one_region_with_vgg_16s_4096():
    params = compose("joint-vgg-lstm", ["features.precision=float32"])
    extractor = load_extractor("grid", FeatureSettings.read(params), Path("none"))
    picture = Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50).convert("RGB")
    vgg = torchvision.models.vgg16().eval()
    pairs = zip(vgg.state_dict().items(), extractor.network.state_dict().values(), strict=True)
    vgg.load_state_dict({name: ours.reshape(like.shape) for (name, like), ours in pairs})
    vgg.classifier[-1] = torch.nn.Identity()
    pixels = torchvision.models.VGG16_Weights.DEFAULT.transforms(resize_size=224)(
        picture.resize((224, 224), Image.Resampling.BILINEAR)
    )
    regions = extractor(picture)
    assert regions.boxes.tolist() == [[0, 0, 300, 200]]
    np.testing.assert_allclose(regions.features, vgg(pixels[None]).detach(), atol=1e-3)
