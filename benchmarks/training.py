"""One training step at the paper's size: forward, backward and Adam, with dropout on."""

import numpy as np
import torch
from torch.nn import functional
from torch.utils._pytree import tree_map

from benchmarks.plain_model import PlainModel, as_mcan_vqa
from benchmarks.timing import Row, compare
from benchmarks.workload import BATCH_SIZE, MCAN, SIZES, Workload, paper_settings
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.training.batches import load_batches
from vqa_pipeline.training.capture import fastest_step
from vqa_pipeline.training.shapes import room_needed, static_shapes

RATE, STEPS_IN_THE_PAPERS_TRAINING = 1e-4, 13 * 6933
WARM_UP_ROUNDS = 3  # the heap grows for about this long, on both sides


def train_mcan(rounds: int, precision: str) -> Row:
    return _steps("train_mcan", rounds, precision, is_mcan=True)


def train_cross_memory(rounds: int, precision: str) -> Row:
    return _steps("train_cross_memory", rounds, precision, is_mcan=False)


def _steps(name: str, rounds: int, precision: str, is_mcan: bool) -> Row:
    settings, hardware = paper_settings(**MCAN if is_mcan else {}), choose_hardware(precision)
    torch.manual_seed(0)
    network = CrossMemoryModel(settings, SIZES)
    step, take = fastest_step(network, hardware, STEPS_IN_THE_PAPERS_TRAINING)
    step.rate.fill_(RATE)
    plain = PlainModel(settings, SIZES)
    plain = (as_mcan_vqa(plain) if is_mcan else plain).to(hardware.device)
    optimiser = torch.optim.Adam(plain.parameters(), RATE, betas=(0.9, 0.98), eps=1e-9)

    # Every round has a new batch, as in training. Both sides' batches are already on the device.
    work = Workload.generate(0, BATCH_SIZE * (WARM_UP_ROUNDS + rounds))
    with work.stored() as (examples, targets):
        order = examples.by_regions(np.arange(len(examples)).reshape(-1, BATCH_SIZE))
        shapes = static_shapes(room_needed(*examples.counts(order))) if hardware.on_gpu else []
        packed = list(load_batches(examples, list(order), hardware, targets, shapes))
    padded = tree_map(lambda t: t.to(hardware.device), [work.padded(some) for some in order])

    def baseline(n: int) -> None:
        optimiser.zero_grad()
        scores = plain(*padded[n]).sigmoid()
        functional.binary_cross_entropy(scores, packed[n][1], reduction="sum").backward()
        for parameter in plain.parameters() if is_mcan else ():
            parameter.grad.norm().item()  # type: ignore[union-attr]  # mcan-vqa logs these
        optimiser.step()

    def ours(n: int) -> None:
        take(*packed[n])

    return compare(name, ours, baseline, rounds, "s/step", hardware, WARM_UP_ROUNDS)
