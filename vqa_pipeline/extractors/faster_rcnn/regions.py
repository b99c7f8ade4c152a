"""Bottom-up region features from a Faster R-CNN.

N is the number of proposals, F the feature width, C the number of classes.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from detectron2.layers import Conv2d
from detectron2.structures import Boxes, ImageList
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.extractors.faster_rcnn.network import (
    STRIDE,
    load_detector,
    network_input,
    speed_up_roi_align,
)
from vqa_pipeline.extractors.faster_rcnn.pooling import pooling_table
from vqa_pipeline.extractors.faster_rcnn.selection import select_regions
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.record import Labels, Regions
from vqa_pipeline.io.files import write_bytes
from vqa_pipeline.io.paths import DETECTOR_FILES
from vqa_pipeline.runtime.device import AdaptiveBatchSize, Hardware

# Proposals that pass res5 together. Few fit a CPU's cache; many keep a GPU busy.
CHUNK = {"cpu": 32, "cuda": 512}
SELECTION = {"min_regions", "max_regions", "min_confidence", "nms_overlap"}


class RegionExtractor(Extractor):
    """Runs one picture at a time and pads nothing, so features never depend on other pictures."""

    kind = "regions"

    def __init__(self, settings: dict[str, Any], hardware: Hardware, folder: Path) -> None:
        description, network = load_detector(folder)
        self.hardware, self.chunks = hardware, AdaptiveBatchSize(CHUNK[hardware.device.type])
        self.folder, self.config = folder, description.full_config()
        self.object_names = description.object_names
        self.attribute_names = description.attribute_names
        self.selection = {name: settings[name] for name in SELECTION}
        in_use = settings | {"config": description.config}
        self.identity = ExtractorId(self.kind, self.algorithm, description.weights_sha256, in_use)

        network.proposal_generator.post_nms_topk[False] = settings["proposals"]
        _fold_batch_norms(network)
        speed_up_roi_align(network)
        self.network = network.to(hardware.device, memory_format=torch.channels_last)

    @staticmethod
    def settings_in(features: FeatureSettings) -> dict[str, Any]:
        return features.model_dump(include={*SELECTION, "proposals"})

    def save(self, folder: Path) -> None:
        for name in DETECTOR_FILES:
            write_bytes(folder / name, (self.folder / name).read_bytes())

    @torch.inference_mode()
    def __call__(self, picture: Image.Image) -> Regions:
        pixels, scales = network_input(picture, self.config)
        res4 = self.feature_map(pixels)
        proposals = self.propose(res4, pixels)
        features = self.describe(res4, proposals)
        class_scores = self.network.roi_heads.box_predictor.cls_score(features).softmax(-1)

        # As in the original, the boxes are the proposals themselves, not their regressions.
        boxes = proposals / torch.from_numpy(scales).to(proposals.device)
        object_scores = class_scores[:, :-1]  # background is last
        kept = select_regions(boxes, object_scores, **self.selection)
        features, attributes = features[kept], None
        if self.attribute_names:
            attributes = _best(self.attribute_scores(features, class_scores[kept]))
        arrays = (features.cpu().numpy(), boxes[kept].cpu().numpy())
        return Regions(*arrays, *picture.size, _best(object_scores[kept]), attributes)

    def attribute_scores(self, features: Tensor, class_scores: Tensor) -> Tensor:
        """[N, attributes], given the likeliest class, which may be background."""
        head = self.network.roi_heads.box_predictor
        both = torch.cat([features, head.cls_embedding(class_scores.argmax(-1))], dim=-1)
        return head.attr_score(head.fc_attr(both).relu())[:, :-1].softmax(-1)

    def feature_map(self, pixels: Tensor) -> Tensor:
        """[3, H, W] -> [1, channels, H / 16, W / 16]"""
        centred = pixels.to(self.hardware.device)[None] - self.network.pixel_mean
        normalised = (centred / self.network.pixel_std).contiguous(
            memory_format=torch.channels_last
        )
        # Always float32: it is a tenth of the work, and rounding here would move the proposals.
        return self.network.backbone(normalised)["res4"]

    def propose(self, res4: Tensor, pixels: Tensor) -> Tensor:
        """[N, 4] boxes in resized pixels, by falling objectness."""
        sizes = ImageList(pixels[None], [tuple(pixels.shape[1:])])
        (proposals,), _ = self.network.proposal_generator(sizes, {"res4": res4})
        return proposals.proposal_boxes.tensor

    def describe(self, res4: Tensor, proposals: Tensor) -> Tensor:
        """[N, F]: the mean of res5 over each proposal."""

        def in_chunks_of(size: int) -> Tensor:
            features = []
            for pooled in self._pool(res4, proposals, size):
                with self.hardware.autocast():
                    res5 = self.network.roi_heads.res5(pooled).permute(0, 2, 3, 1)
                features.append(res5.flatten(1, 2).mean(1, dtype=torch.float32))
            return torch.cat(features)

        return self.chunks.run(in_chunks_of)

    def _pool(self, res4: Tensor, proposals: Tensor, chunk: int) -> Iterator[Tensor]:
        """Chunks of [proposals, channels, size, size], channels last."""
        head = self.config.MODEL.ROI_BOX_HEAD
        size, in_cells = head.POOLER_RESOLUTION, proposals / STRIDE
        if res4.is_cpu and head.POOLER_TYPE == "ROIPool":
            table, rows = pooling_table(res4[0].to(self.hardware.dtype), in_cells, size)
            for some in rows.split(chunk):
                yield nn.functional.embedding(some, table).permute(0, 3, 1, 2)
        else:
            pooler = self.network.roi_heads.pooler
            for some in proposals.split(chunk):
                yield pooler([res4], [Boxes(some)]).contiguous(memory_format=torch.channels_last)


def _best(scores: Tensor) -> Labels:
    best = scores.max(1)
    return Labels(best.indices.cpu().numpy(), best.values.cpu().numpy())


def _fold_batch_norms(network: nn.Module) -> None:
    """A fixed batch norm is a scale and a shift, which the convolution before it can apply."""
    for layer in list(network.modules()):
        if isinstance(layer, Conv2d) and hasattr(norm := layer.norm, "running_var"):
            statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
            layer.weight, layer.bias = fuse_conv_bn_weights(layer.weight, layer.bias, *statistics)
            layer.norm = None
