"""One training step at the paper's size: forward, backward and Adam, with dropout on."""

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map

from benchmarks.plain_model import PlainModel
from benchmarks.timing import Row, compare
from benchmarks.workload import SIZES, Workload, paper_settings
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.training.batches import make_batch
from vqa_pipeline.training.step import TrainingStep

RATE = 1e-4


def train_cross_memory(rounds: int, precision: str) -> Row:
    settings, hardware = paper_settings(), choose_hardware(precision)
    torch.manual_seed(0)
    step = TrainingStep(CrossMemoryModel(settings, SIZES).to(hardware.device), hardware)
    step.set_rate(RATE)
    plain = PlainModel(settings, SIZES).to(hardware.device)
    optimiser = torch.optim.Adam(plain.parameters(), RATE, betas=(0.9, 0.98), eps=1e-9)

    # Every round has a new batch, as in training. Both sides' batches are already on the device.
    workloads = [Workload.generate(seed) for seed in range(rounds + 1)]
    packed, padded, targets = tree_map(
        lambda tensor: tensor.to(hardware.device),
        (
            [make_batch(work.token_ids, work.pictures, hardware.dtype) for work in workloads],
            [work.padded() for work in workloads],
            [work.targets for work in workloads],
        ),
    )

    def baseline(n: int) -> None:
        optimiser.zero_grad()
        logits = plain(*padded[n])
        functional.binary_cross_entropy_with_logits(logits, targets[n], reduction="sum").backward()
        optimiser.step()

    def ours(n: int) -> None:
        step(packed[n], targets[n])

    return compare("train_cross_memory", ours, baseline, rounds, "s/step", hardware)
