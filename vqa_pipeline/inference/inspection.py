"""Watching a network as it answers: what it attends to, and how it uses any gates and slots."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from vqa_pipeline.models.cross_memory import GatedCrossAttention, MemoryAttention
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.nn.packing import Batch, Packing


@dataclass(frozen=True)
class SlotUse:
    share: float  # of the attention of the mean word or region
    if_even: float  # what it would be if every key got the same


@dataclass(frozen=True)
class Inspection:
    logits: Tensor  # [B, answers]
    word_weights: list[np.ndarray]  # for each question; none if the model has no such attention
    region_weights: list[np.ndarray]
    gates: list[list[float]]  # the mean alpha of eq. 3, by decoder layer and encoder level
    word_slots: list[SlotUse]  # by layer
    region_slots: list[SlotUse]


@torch.no_grad()
def inspect(network: Network, batch: Batch) -> Inspection:
    modules = dict(network.named_modules())
    slotted = {n: m for n, m in modules.items() if isinstance(m, MemoryAttention) and m.slots}
    gates = [list(m.gates) for m in modules.values() if isinstance(m, GatedCrossAttention)]
    watched = [network.show_words, network.show_regions, *(m.dropout for m in slotted.values())]
    outputs: dict[nn.Module, list[Tensor]] = defaultdict(list)
    with ExitStack() as hooks:
        for module in (*watched, *(gate for some in gates for gate in some)):
            hook = module.register_forward_hook(lambda m, _, y: outputs[m].append(y.float()))
            hooks.enter_context(hook)
        logits = network(batch).float()

    def weights(shown: nn.Module, packing: Packing) -> list[np.ndarray]:
        rows = [row for group in outputs[shown] for row in group.cpu().numpy()]
        return [row[:n] for row, n in zip(rows, packing.mask.sum(1).tolist(), strict=False)]

    def slot_use(attention: MemoryAttention, packing: Packing) -> SlotUse:
        # Dropout passes on each group's weights, [G, h, 1, keys, L], with the slots as last keys.
        groups = outputs[attention.dropout]
        shares = packing.pack([w[:, :, 0, -attention.slots :].sum(2).mean(1) for w in groups])
        lengths = packing.mask.sum(1)
        even = (lengths * attention.slots / (lengths + attention.slots)).sum() / lengths.sum()
        return SlotUse(shares[packing.row_is_real].mean().item(), even.item())

    real = batch.regions.row_is_real
    return Inspection(
        logits.cpu(),
        weights(network.show_words, batch.words),
        weights(network.show_regions, batch.regions),
        [[outputs[g][0][real].sigmoid().mean().item() for g in some] for some in gates if some],
        [slot_use(m, batch.words) for name, m in slotted.items() if name.startswith("encoder")],
        [slot_use(m, batch.regions) for name, m in slotted.items() if name.startswith("decoder")],
    )
