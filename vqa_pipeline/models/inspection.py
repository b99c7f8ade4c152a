"""Watching the network as it answers: what it attends to, and how it uses its gates and slots."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vqa_pipeline.models.cross_memory import CrossMemoryModel, MemoryAttention
from vqa_pipeline.models.packing import Batch, Packing


@dataclass(frozen=True)
class SlotUse:
    share: float  # of the attention of the mean word or region
    if_even: float  # what it would be if every key got the same


@dataclass(frozen=True)
class Inspection:
    scores: np.ndarray  # [B, answers] in 0..1
    ranking: np.ndarray  # [B, answers] from the best; scores near 1 would tie
    word_weights: list[np.ndarray]  # of eq. 10-11, for each question
    region_weights: list[np.ndarray]
    gates: list[list[float]]  # the mean alpha of eq. 3, by decoder layer and encoder level
    word_slots: list[SlotUse]  # by layer
    region_slots: list[SlotUse]


@torch.no_grad()
def inspect(network: CrossMemoryModel, batch: Batch) -> Inspection:
    encoder: Any = network.encoder
    decoder: Any = network.decoder
    attentions = [layer.attention for layer in (*encoder, *decoder)]
    gates = [list(layer.cross_attention.gates) for layer in decoder]
    watched = [network.pool_words.score, network.pool_regions.score]
    watched += [attention.dropout for attention in attentions if attention.slots]
    outputs: dict[nn.Module, list[Tensor]] = defaultdict(list)
    with ExitStack() as hooks:
        for module in (*watched, *(gate for some in gates for gate in some)):
            hook = module.register_forward_hook(lambda m, _, y: outputs[m].append(y.float()))
            hooks.enter_context(hook)
        logits = network(batch).float()

    def weights(scorer: nn.Module, packing: Packing) -> list[np.ndarray]:
        lengths = _lengths(packing).tolist()
        scores = outputs[scorer][0][: sum(lengths), 0].cpu()
        return [some.softmax(0).numpy() for some in scores.split(lengths)]

    def slot_use(attention: MemoryAttention, packing: Packing) -> SlotUse:
        # Dropout passes on each group's weights, [G, h, 1, keys, L], with the slots as last keys.
        groups = outputs[attention.dropout]
        shares = packing.pack([w[:, :, 0, -attention.slots :].sum(2).mean(1) for w in groups])
        lengths = _lengths(packing)
        even = (lengths * attention.slots / (lengths + attention.slots)).sum() / lengths.sum()
        return SlotUse(shares[packing.row_is_real].mean().item(), even.item())

    real = batch.regions.row_is_real
    return Inspection(
        logits.sigmoid().cpu().numpy(),
        logits.argsort(descending=True, stable=True).cpu().numpy(),
        weights(network.pool_words.score, batch.words),
        weights(network.pool_regions.score, batch.regions),
        [[outputs[g][0][real].sigmoid().mean().item() for g in some] for some in gates if some],
        [slot_use(layer.attention, batch.words) for layer in encoder if layer.attention.slots],
        [slot_use(layer.attention, batch.regions) for layer in decoder if layer.attention.slots],
    )


def _lengths(packing: Packing) -> Tensor:
    return torch.cat([mask.sum(1) for mask in packing.masks])
