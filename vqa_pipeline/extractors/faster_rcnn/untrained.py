"""The Faster R-CNN that training starts from: fresh, or with an ImageNet ResNet's weights."""

import re
from typing import Any

from detectron2.modeling import GeneralizedRCNN
from torch import Tensor

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.network import DetectorManifest, build_network
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.imagenet import load_imagenet

BLOCKS_OF_DEPTH = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}

# From timm's names for a ResNet's tensors to detectron2's, applied in order.
RENAMINGS = (
    (r"^(conv1|bn1)\.", r"backbone.stem.\1."),
    (r"^layer4\.", "roi_heads.res5."),
    (r"^layer([123])\.", lambda match: f"backbone.res{int(match[1]) + 1}."),
    (r"\.bn(\d)\.", r".conv\1.norm."),
    (r"\.downsample\.0\.", ".shortcut."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
)


def untrained_network(
    settings: DetectorSettings, object_names: list[str]
) -> tuple[DetectorManifest, GeneralizedRCNN]:
    config, training = _config(settings, len(object_names)), settings.training
    imagenet: Any = None
    start = training.start
    if start:
        imagenet, start = load_imagenet(start, "detector.training.start")
        # A few pictures a step cannot estimate batch statistics, so ImageNet's stay.
        config |= {
            "MODEL.RESNETS.NORM": "FrozenBN",
            "MODEL.BACKBONE.FREEZE_AT": 2,
            "MODEL.PIXEL_MEAN": [255 * value for value in imagenet.pretrained_cfg["mean"]],
            "MODEL.PIXEL_STD": [255 * value for value in imagenet.pretrained_cfg["std"]],
        }
    description = DetectorManifest(config, object_names, [], settings.network.blocks, start=start)
    network = build_network(description)
    if imagenet:
        _copy_resnet(imagenet.state_dict(), network, str(training.start))
    return description, network


def _config(settings: DetectorSettings, classes: int) -> dict[str, Any]:
    shape, training = settings.network, settings.training
    depths = [
        depth
        for depth, most in BLOCKS_OF_DEPTH.items()
        if all(blocks <= limit for blocks, limit in zip(shape.blocks, most, strict=True))
    ]
    if not depths:
        raise InputError(f"detector.network.blocks can be at most {list(BLOCKS_OF_DEPTH[152])}")
    return {
        "INPUT.FORMAT": "RGB",
        "INPUT.MIN_SIZE_TEST": settings.short_side,
        "INPUT.MAX_SIZE_TEST": settings.long_side,
        "MODEL.PIXEL_MEAN": [128.0, 128.0, 128.0],
        "MODEL.PIXEL_STD": [64.0, 64.0, 64.0],
        "MODEL.BACKBONE.FREEZE_AT": 0,
        "MODEL.RESNETS.DEPTH": depths[0],
        "MODEL.RESNETS.NORM": "BN",
        "MODEL.RESNETS.STRIDE_IN_1X1": False,
        "MODEL.RESNETS.STEM_OUT_CHANNELS": shape.width,
        "MODEL.RESNETS.WIDTH_PER_GROUP": shape.width,
        "MODEL.RESNETS.RES2_OUT_CHANNELS": 4 * shape.width,
        "MODEL.ANCHOR_GENERATOR.SIZES": [shape.anchor_sizes],
        "MODEL.RPN.PRE_NMS_TOPK_TRAIN": 24 * training.regions,
        "MODEL.RPN.POST_NMS_TOPK_TRAIN": 4 * training.regions,
        "MODEL.ROI_HEADS.NUM_CLASSES": classes,
        "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": training.regions,
        "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": shape.pool_size,
    }


def _copy_resnet(source: dict[str, Tensor], network: GeneralizedRCNN, name: str) -> None:
    weights = {}
    for key, tensor in source.items():
        if not key.startswith("fc.") and not key.endswith("num_batches_tracked"):
            for pattern, replacement in RENAMINGS:
                key = re.sub(pattern, replacement, key)
            weights[key] = tensor
    needed = {
        key: tensor.shape
        for key, tensor in network.state_dict().items()
        if key.startswith(("backbone.", "roi_heads.res5."))
    }
    if needed != {key: tensor.shape for key, tensor in weights.items()}:
        raise InputError(
            f"detector.training.start ({name}) is not a bottleneck ResNet of the shape in "
            "detector.network; ResNet-50 has blocks [3, 4, 6, 3] and width 64"
        )
    network.load_state_dict(network.state_dict() | weights)
