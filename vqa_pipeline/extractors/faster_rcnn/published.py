"""Other people's checkpoints, loaded strictly: Visual Genome's, or any C4 model of detectron2."""

import atexit
import io
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from detectron2.modeling import GeneralizedRCNN
from torch import Tensor

from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.extractors.base import Extractor, load_extractor
from vqa_pipeline.extractors.faster_rcnn.network import (
    DetectorManifest,
    build_network,
    save_detector,
)
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.io.files import decode_text
from vqa_pipeline.io.resources import Input
from vqa_pipeline.io.safe_pickle import load_plain
from vqa_pipeline.params import leaves

ANCHORS = "proposal_generator.anchor_generator.cell_anchors.0"
OBJECTS, ATTRIBUTES = 1600, 400
VISUAL_GENOME_CONFIG = {
    "MODEL.RESNETS.DEPTH": 101,
    "MODEL.PIXEL_MEAN": [102.9801, 115.9465, 122.7717],
    "MODEL.ANCHOR_GENERATOR.SIZES": [[64, 128, 256, 512]],  # for their count; the file has its own
    "MODEL.RPN.CONV_DIMS": [512],
    "MODEL.ROI_HEADS.NUM_CLASSES": OBJECTS,
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "ROIPool",
}
IGNORED_KEYS = ("num_batches_tracked", "pixel_mean", "pixel_std")


def published_extractor(detector: DetectorSettings, features: FeatureSettings) -> Extractor:
    """For use outside the pipeline, with no `detector` stage."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    save_detector(folder, *convert_checkpoint(detector))
    return load_extractor("regions", features, folder)


def convert_checkpoint(settings: DetectorSettings) -> tuple[DetectorManifest, GeneralizedRCNN]:
    source = settings.input(settings.source, "weights")
    weights = read_weights(source)
    _refuse_other_ports(weights, source)
    if settings.source == "visual_genome":
        description = _describe_visual_genome(settings, weights)
        network = build_network(description)
    else:
        description, network = _build_from_config(settings)
        weights.setdefault(ANCHORS, network.state_dict()[ANCHORS])
    _load_strictly(network, weights, source)
    return description, network.eval()


def read_weights(source: Input) -> dict[str, Tensor]:
    name, data = source.name(), source.read_bytes()
    if name.endswith(".caffemodel"):
        raise InputError(f"{source} is Caffe's own file; use the UNC port's conversion of it")
    if name.endswith(".pkl"):
        content = load_plain(data, source)
    else:
        try:
            if name.endswith(".safetensors"):
                content = safetensors.torch.load(data)
            else:
                content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged file can raise nearly anything
            raise InputError(
                f"{source} is damaged, or holds more than tensors ({type(error).__name__})"
            ) from None
    if isinstance(content, dict):
        content = content.get("model", content.get("blobs", content))
    if not isinstance(content, dict):
        raise InputError(f"{source} does not map names to weights")
    arrays = {
        str(key): value for key, value in content.items() if not str(key).endswith(IGNORED_KEYS)
    }
    if other := [
        key for key, value in arrays.items() if not isinstance(value, Tensor | np.ndarray)
    ]:
        raise InputError(f"{source} has entries that are not weights: {some_of(other)}")
    return {key: torch.asarray(value, copy=True) for key, value in arrays.items()}


def _refuse_other_ports(weights: dict[str, Tensor], source: Input) -> None:
    objectness = weights.get("proposal_generator.rpn_head.objectness_logits.weight", ())
    deltas = weights.get("proposal_generator.rpn_head.anchor_deltas.weight", ())
    two_scores_an_anchor = len(deltas) and len(deltas) == 2 * len(objectness)
    if two_scores_an_anchor or any(".attr_linear1." in key for key in weights):
        port = "MILVLG's bottom-up-attention.pytorch, which puts background first"
    elif "conv1_w" in weights:
        port = "Caffe2's Detectron"
    else:
        return
    raise InputError(
        f"{source} has the layout of {port}. That is not supported; use the weights of "
        "unc-nlp/frcnn-vg-finetuned or airsplay/py-bottom-up-attention"
    )


def _describe_visual_genome(
    settings: DetectorSettings, weights: dict[str, Tensor]
) -> DetectorManifest:
    sides = {"INPUT.MIN_SIZE_TEST": settings.short_side, "INPUT.MAX_SIZE_TEST": settings.long_side}
    # A line lists synonyms, as in `gray,grey`.
    objects, attributes = (
        [
            line.split(",")[0].strip()
            for line in _read_names(settings.input("visual_genome", role), count)
        ]
        for role, count in (("objects", OBJECTS), ("attributes", ATTRIBUTES))
    )
    has_attributes = any("attr" in key or "cls_embedding" in key for key in weights)
    config = VISUAL_GENOME_CONFIG | sides
    return DetectorManifest(config, objects, attributes if has_attributes else [], from_caffe=True)


def _build_from_config(settings: DetectorSettings) -> tuple[DetectorManifest, GeneralizedRCNN]:
    source = settings.input("detectron2", "config")
    config: dict[str, Any] = {
        key: value
        for content in settings.config_chain().values()
        for key, value in leaves(content)
        if key.startswith(("MODEL.", "INPUT.")) and key not in ("MODEL.WEIGHTS", "MODEL.DEVICE")
    }
    try:
        model = DetectorManifest(config, [], []).full_config().MODEL
        kind = (model.META_ARCHITECTURE, model.ROI_HEADS.NAME, list(model.ROI_HEADS.IN_FEATURES))
        if kind != ("GeneralizedRCNN", "Res5ROIHeads", ["res4"]):
            raise ValueError(f"it is a {kind[0]} with {kind[1]} on {kind[2]}")
        classes = model.ROI_HEADS.NUM_CLASSES
        names = [str(label) for label in range(classes)]
        if settings.detectron2.objects:
            names = _read_names(settings.input("detectron2", "objects"), classes)
        description = DetectorManifest(config, names, [])
        return description, build_network(description)
    except (AssertionError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{source} is not a C4 Faster R-CNN of stock detectron2: {error}"
        ) from None


def _read_names(source: Input, count: int) -> list[str]:
    lines = decode_text(source.read_bytes(), source).splitlines()
    names = [line.strip() for line in lines if line.strip()]
    if len(names) != count:
        raise InputError(f"{source} has {len(names):,} names, one a line, but {count:,} are needed")
    return names


def _load_strictly(network: GeneralizedRCNN, weights: dict[str, Tensor], source: Input) -> None:
    own = network.state_dict()
    needed = {key: tensor.shape for key, tensor in own.items() if not key.endswith(IGNORED_KEYS)}
    faults = {
        "missing": [key for key in needed if key not in weights],
        "unexpected": [key for key in weights if key not in needed],
        "of the wrong shape": [
            f"{key} is {list(weights[key].shape)}, not {list(shape)}"
            for key, shape in needed.items()
            if key in weights and weights[key].shape != shape
        ],
    }
    if listed := [f"{fault}: {some_of(keys, 20)}" for fault, keys in faults.items() if keys]:
        raise InputError(f"{source} does not fit the network. Keys {'; '.join(listed)}")
    network.load_state_dict(own | weights)
