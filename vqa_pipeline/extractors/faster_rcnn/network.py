"""A detectron2 Faster R-CNN C4: its description, its folder, and the input that it expects."""

import warnings
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.layers import ROIAlign
from detectron2.modeling import GeneralizedRCNN, build_model
from PIL import Image
from torch import nn

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.pooling import RoiAlign
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import is_written, read_checksummed, write_checksummed
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.paths import DETECTOR_FILES
from vqa_pipeline.io.weights import read_weights, write_weights

MANIFEST_FILE, WEIGHTS_FILE = DETECTOR_FILES
STRIDE = 16

# detectron2's anchor generator draws this notice from torch, and users can do nothing about it.
warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")


class DetectorManifest(msgspec.Struct, frozen=True):
    config: dict[str, Any]  # what differs from detectron2's defaults, under dotted keys
    object_names: list[str]
    attribute_names: list[str]
    blocks: list[int] | None = None  # in res2 to res5, if fewer than the config's depth has
    from_caffe: bool = False
    start: str | None = None  # the NAME@commit of the ImageNet weights that training began with
    weights_sha256: str = ""  # given when it is saved
    checksum: str = BLANK

    def full_config(self) -> CfgNode:
        config = get_cfg()
        config.merge_from_list([item for pair in self.config.items() for item in pair])
        config.MODEL.DEVICE = "cpu"
        return config


def build_network(description: DetectorManifest) -> GeneralizedRCNN:
    network = build_model(description.full_config())
    # A checkpoint's anchors win over the configured ones. detectron2 would drop them unnoticed.
    anchors = network.proposal_generator.anchor_generator.cell_anchors
    anchors.register_buffer("0", anchors.get_buffer("0"), persistent=True)
    if description.blocks:
        stages = [*network.backbone.stages, network.roi_heads.res5]
        for stage, blocks in zip(stages, description.blocks, strict=True):
            del stage[blocks:]
    if description.from_caffe:
        _follow_caffe(network)
    if description.attribute_names:
        predictor = network.roi_heads.box_predictor
        classes, width = predictor.cls_score.weight.shape
        predictor.cls_embedding = nn.Embedding(classes, width // 8)
        predictor.fc_attr = nn.Linear(width + width // 8, width // 4)
        predictor.attr_score = nn.Linear(width // 4, len(description.attribute_names) + 1)
    return network


class CaffeStem(nn.Module):
    """Caffe's max-pool has no padding and rounds its output's size up."""

    def __init__(self, conv1: nn.Module) -> None:
        super().__init__()
        self.conv1 = conv1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.max_pool2d(self.conv1(x).relu_(), 3, stride=2, ceil_mode=True)


def _follow_caffe(network: GeneralizedRCNN) -> None:
    """What the original bottom-up network does and no detectron2 config can say."""
    network.backbone.stem = CaffeStem(network.backbone.stem.conv1)
    res5 = network.roi_heads.res5
    res5[0].conv1.stride = res5[0].shortcut.stride = (1, 1)
    for block in res5:
        block.conv2.dilation = block.conv2.padding = (2, 2)


def speed_up_roi_align(network: GeneralizedRCNN) -> None:
    poolers = network.roi_heads.pooler.level_poolers
    if isinstance(poolers[0], ROIAlign):
        poolers[0] = RoiAlign(poolers[0])


def save_detector(folder: Path, description: DetectorManifest, network: GeneralizedRCNN) -> None:
    changes = {"weights_sha256": write_weights(folder, network), "checksum": BLANK}
    write_checksummed(folder / MANIFEST_FILE, msgspec.structs.replace(description, **changes))


def load_detector(folder: Path) -> tuple[DetectorManifest, GeneralizedRCNN]:
    if not is_written(folder / WEIGHTS_FILE):
        raise InputError(f"{folder} holds no detector; make one with `dvc repro detector`")
    description = read_checksummed(folder / MANIFEST_FILE, DetectorManifest)
    recorded = description.weights_sha256 or hash_file(folder / WEIGHTS_FILE)  # 0.1 wrote none
    description = msgspec.structs.replace(description, weights_sha256=recorded)
    network = build_network(description)
    network.load_state_dict(read_weights(folder, recorded))
    return description, network.eval()


def network_input(picture: Image.Image, config: CfgNode) -> tuple[torch.Tensor, np.ndarray]:
    """Resized pixels [3, height, width] of uint8, and the factors [4] that scale a box to them."""
    short_side, long_side = config.INPUT.MIN_SIZE_TEST, config.INPUT.MAX_SIZE_TEST
    scale = short_side / min(picture.size)
    if round(scale * max(picture.size)) > long_side:
        scale = long_side / max(picture.size)
    shape = ResizeShortestEdge.get_output_shape(*picture.size[::-1], short_side, long_side)
    # A very long picture is stretched until it is one cell across.
    height, width = (max(side, STRIDE) for side in shape)
    scales = [max(scale, STRIDE / side) for side in picture.size]
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    pixels = pixels[..., ::-1] if config.INPUT.FORMAT == "BGR" else pixels
    return torch.from_numpy(pixels.copy()).permute(2, 0, 1), np.array(2 * scales, np.float32)
