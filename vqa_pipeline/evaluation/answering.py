"""A network's answers to many questions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from vqa_pipeline.console import progress
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.training.batches import Examples, load_batches

BATCH_SIZE = {"cpu": 128, "cuda": 1024}


@torch.no_grad()
def answer_all(
    network: nn.Module, answers: Sequence[str], examples: Examples, hardware: Hardware, title: str
) -> list[str]:
    network.to(hardware.device).eval()
    # Pictures with like numbers of regions share a batch, which leaves attention little padding.
    by_regions = np.argsort(examples.store.region_counts[examples.pictures], kind="stable")
    size = BATCH_SIZE[hardware.device.type]
    order = np.split(by_regions, range(size, len(examples), size))
    batches = progress(load_batches(examples, order, hardware), title, "batches", len(order))
    with hardware.autocast():
        best = torch.cat([network(batch).argmax(-1) for batch, _ in batches]).cpu().numpy()
    return [answers[index] for index in best[np.argsort(by_regions)]]
