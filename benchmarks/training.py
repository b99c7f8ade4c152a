"""One training step at a model's published size: forward, backward and update, with dropout on."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map

from benchmarks.plain_baselines import PLAIN
from benchmarks.plain_model import PlainModel, as_mcan_vqa
from benchmarks.timing import Row, compare
from benchmarks.workload import BATCH_SIZE, SIZES, Workload
from vqa_pipeline.batching.loader import load_batches
from vqa_pipeline.batching.shapes import room_needed, static_shapes
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.training.cuda_graphs import fastest_step
from vqa_pipeline.training.settings import TrainSettings

RATE, STEPS_IN_THE_PAPERS_TRAINING = 1e-4, 13 * 6933
WARM_UP_ROUNDS = 3  # the heap grows for about this long, on both sides
PRESETS = {"mcan": "mcan-small", "cross_memory": "paper"} | {name: name for name in PLAIN}


def train_step(name: str, rounds: int, precision: str) -> Row:
    params = compose(PRESETS[name], [f"train.batch_size={BATCH_SIZE}"])
    model, settings = ModelSettings.read(params), TrainSettings.read(params)
    hardware = choose_hardware(precision)
    torch.manual_seed(0)
    network = build_network(model, SIZES)
    plain: nn.Module = copy.deepcopy(network) if name in PLAIN else PlainModel(model, SIZES)
    plain = (as_mcan_vqa(plain) if name == "mcan" else plain).to(hardware.device)
    step, take = fastest_step(network, hardware, settings, STEPS_IN_THE_PAPERS_TRAINING)
    step.rate.fill_(RATE)

    # Every round has a new batch, as in training. Both sides' batches are already on the device.
    work = Workload.generate(0, BATCH_SIZE * (WARM_UP_ROUNDS + rounds))
    with work.stored() as (examples, targets):
        order = examples.by_regions(np.arange(len(examples)).reshape(-1, BATCH_SIZE))
        shapes = static_shapes(room_needed(*examples.counts(order))) if hardware.on_gpu else []
        packed = list(load_batches(examples, list(order), hardware, targets, shapes))
    # ban-vqa pads a batch to its most regions, and the other peers to 100.
    padded = [work.padded(some, snugly=name == "ban") for some in order]
    padded = tree_map(lambda tensor: tensor.to(hardware.device), padded)
    plain_step = _plain_step(name, plain, settings)

    return compare(
        f"train_{name}",
        lambda n: take(*packed[n]),
        lambda n: plain_step(padded[n], packed[n][1]),
        rounds,
        "s/step",
        hardware,
        WARM_UP_ROUNDS,
    )


def _plain_step(
    name: str, plain: nn.Module, settings: TrainSettings
) -> Callable[[Any, Tensor], None]:
    kind = torch.optim.Adamax if settings.optimiser == "adamax" else torch.optim.Adam
    optimiser = kind(plain.parameters(), RATE, (settings.betas[0], settings.betas[1]), 1e-9)

    def step(batch: Any, targets: Tensor) -> None:
        optimiser.zero_grad()
        logits = PLAIN[name](plain, batch) if name in PLAIN else plain(*batch)
        if settings.loss == "softmax":
            functional.kl_div(logits.log_softmax(1), targets, reduction="sum").backward()
        else:
            functional.binary_cross_entropy(logits.sigmoid(), targets, reduction="sum").backward()
        if settings.clip:
            nn.utils.clip_grad_norm_(plain.parameters(), settings.clip * len(targets))
        for parameter in plain.parameters() if name in ("mcan", "butd", "mfh") else ():
            parameter.grad.norm().item()  # type: ignore[union-attr]  # their peers log these
        optimiser.step()

    return step
