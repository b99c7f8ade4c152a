"""Training a Faster R-CNN on boxes. It shares no code or seed with the answering model's loop."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.network import (
    DetectorManifest,
    network_input,
    speed_up_roi_align,
)
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.faster_rcnn.untrained import untrained_network
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.progress import progress
from vqa_pipeline.runtime.checkpoints import Checkpoint, optimiser_state, seed_step

WARM_UP = 0.1  # of the steps; the rate then falls in a straight line
MAX_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class BoxedPicture:
    name: str
    read: Callable[[], bytes]
    boxes_xyxy: list[list[float]]
    labels: list[str]


def train_detector(
    pictures: Sequence[BoxedPicture],
    detector: DetectorSettings,
    device: torch.device,
    checkpoint: Checkpoint,
) -> tuple[DetectorManifest, GeneralizedRCNN]:
    description, network, state, take = _set_up(pictures, detector, device)
    if start := checkpoint.restore(state, int) or 0:
        print(f"Continuing after step {start:,} of {detector.training.steps:,}")
    steps = range(start, detector.training.steps)
    with progress(steps, "Training the detector", "steps", steps.stop, start) as bar:
        try:
            for step in bar:
                bar.set_postfix(loss=f"{take(step):.3f}", refresh=False)
                if checkpoint.is_due() or step == steps[-1]:
                    checkpoint.save(state, step + 1)
        except FloatingPointError:  # detectron2 raises it too
            raise checkpoint.not_finite("detector.training.learning_rate") from None
    return description, network.eval()


def trial_steps(
    pictures: Sequence[BoxedPicture], detector: DetectorSettings, device: torch.device
) -> tuple[DetectorManifest, list[float]]:
    """The losses of the first, middle and last steps, taken at once, and the weights' size then."""
    description, network, _, take = _set_up(pictures, detector, device)
    steps = detector.training.steps
    with suppress(FloatingPointError):  # training reports it
        losses = [take(step) for step in (0, steps // 2, steps - 1)]
        size = sum(weights.double().square().sum().item() for weights in network.parameters())
        return description, [*losses, size]
    return description, []


def _set_up(
    pictures: Sequence[BoxedPicture], detector: DetectorSettings, device: torch.device
) -> tuple[DetectorManifest, GeneralizedRCNN, dict[str, torch.Tensor], Callable[[int], float]]:
    settings = detector.training
    torch.manual_seed(settings.seed)
    names = sorted({label for picture in pictures for label in picture.labels})
    description, network = untrained_network(detector, names)
    config = description.full_config()
    speed_up_roi_align(network)
    network.to(device, memory_format=torch.channels_last).train()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, settings.learning_rate, weight_decay=1e-4, fused=True)
    state = network.state_dict() | optimiser_state(network, optimiser)

    random = np.random.default_rng(settings.seed)
    needed = settings.steps * settings.batch_size
    order = np.concatenate(
        [random.permutation(len(pictures)) for _ in range(0, needed, len(pictures))]
    )
    batches = order[:needed].reshape(settings.steps, settings.batch_size)
    flips = random.random(batches.shape) < 0.5

    def take(step: int) -> float:
        seed_step(device, settings.seed, step)
        done = (step + 0.5) / settings.steps
        rate = settings.learning_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        optimiser.param_groups[0]["lr"] = rate
        chosen = zip(batches[step], flips[step], strict=True)
        with EventStorage():
            losses = network([_example(pictures[i], flip, names, config) for i, flip in chosen])
        loss = torch.stack(list(losses.values())).sum()
        if not loss.isfinite():
            raise FloatingPointError
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, MAX_GRADIENT_NORM)
        optimiser.step()
        return loss.item()

    return description, network, state, take


def _example(
    picture: BoxedPicture, flip: bool, names: list[str], config: CfgNode
) -> dict[str, Any]:
    try:
        pixels, scales = network_input(decode_picture(picture.read()), config)
    except InputError as error:
        raise InputError(f"the boxed picture {picture.name} cannot be used: {error}") from None
    height, width = pixels.shape[1:]
    corners = np.array(picture.boxes_xyxy, np.float32) * scales
    if flip:
        pixels = pixels.flip(2)
        corners[:, [0, 2]] = width - corners[:, [2, 0]]
    boxes = Boxes(torch.from_numpy(corners))
    boxes.clip((height, width))
    classes = torch.tensor([names.index(label) for label in picture.labels])
    instances = Instances((height, width), gt_boxes=boxes, gt_classes=classes)
    return {"image": pixels, "instances": instances[boxes.nonempty()]}
