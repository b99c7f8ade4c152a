"""From a JPEG's bytes to its stored regions, with the Visual Genome network at its full size.

The weights are generated. They decide which regions are chosen, but hardly the amount of work.
"""

import io
import tempfile
from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image

from benchmarks.timing import Row, compare
from benchmarks.workload import base_params
from vqa_pipeline.datasets.scenes.drawing import compose_scene, draw_png
from vqa_pipeline.extractors.settings import SOURCES, FeatureSettings
from vqa_pipeline.features.cache import FeatureCache
from vqa_pipeline.features.record import encode_record
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.runtime.device import choose_hardware


def extract(rounds: int, precision: str) -> Row:
    SOURCES["regions"].require_libraries()
    from detectron2.data.transforms import ResizeShortestEdge
    from detectron2.layers import nms

    from vqa_pipeline.extractors.faster_rcnn.network import (
        DetectorManifest,
        build_network,
        save_detector,
    )
    from vqa_pipeline.extractors.faster_rcnn.published import VISUAL_GENOME_CONFIG
    from vqa_pipeline.extractors.faster_rcnn.regions import RegionExtractor

    torch.manual_seed(0)
    sizes = {"INPUT.MIN_SIZE_TEST": 600, "INPUT.MAX_SIZE_TEST": 1000}
    config = VISUAL_GENOME_CONFIG | sizes | {"MODEL.RPN.POST_NMS_TOPK_TEST": 300}
    description = DetectorManifest(config, ["object"] * 1600, ["attribute"] * 400, from_caffe=True)
    stock, hardware = build_network(description).eval(), choose_hardware(precision)
    for name, tensor in stock.state_dict().items():
        if name.endswith(("conv3.norm.weight", "stem.conv1.norm.weight")):
            tensor *= 0.1  # or the sum of 33 residual blocks overflows
    jpegs = [_jpeg(seed) for seed in range(rounds + 1)]

    with tempfile.TemporaryDirectory() as scratch:
        save_detector(Path(scratch, "detector"), description, stock)
        settings = FeatureSettings.read(base_params())
        extractor = RegionExtractor(
            RegionExtractor.settings_in(settings), hardware, Path(scratch, "detector")
        )
        cache = FeatureCache(Path(scratch, "cache"))
        stock.to(hardware.device)

        def ours(n: int) -> None:
            cache.add(str(n), encode_record(extractor(decode_picture(jpegs[n]))))
            cache.flush([str(n)])

        @torch.no_grad()
        def baseline(n: int) -> None:
            bgr = np.asarray(Image.open(io.BytesIO(jpegs[n])))[..., ::-1]
            resized = ResizeShortestEdge(600, 1000).get_transform(bgr).apply_image(bgr)
            images = stock.preprocess_image([{"image": torch.tensor(resized).permute(2, 0, 1)}])
            maps = stock.backbone(images.tensor)
            boxes = stock.proposal_generator(images, maps)[0][0].proposal_boxes
            features = stock.roi_heads._shared_roi_transform([maps["res4"]], [boxes]).mean((2, 3))
            scores = stock.roi_heads.box_predictor(features)[0].softmax(-1)
            confidence = scores.new_zeros(len(scores))
            for column in scores[:, :-1].T:
                kept = nms(boxes.tensor, column, 0.3)
                confidence[kept] = torch.maximum(confidence[kept], column[kept])
            count = int((confidence >= 0.2).sum().clamp(10, 100))
            chosen = confidence.topk(count).indices
            arrays = {"x": features[chosen].cpu(), "bbox": boxes.tensor[chosen].cpu()}
            np.savez_compressed(Path(scratch, f"{n}.npz"), **arrays)

        return compare("extract", ours, baseline, rounds, "s/picture", hardware)


def _jpeg(seed: int) -> bytes:
    """A drawn scene, at the usual size of a COCO photograph."""
    random, buffer = Random(seed), io.BytesIO()
    decode_picture(draw_png(compose_scene(random), random)).resize((640, 480)).save(buffer, "JPEG")
    return buffer.getvalue()
