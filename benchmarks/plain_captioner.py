"""The captioner written plainly: all of VGG-16 for every picture, padded, in float32.

It takes the package's network for its weights and CBAM blocks. It is the tests' oracle and the
benchmarks' baseline.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

END, UNKNOWN = 0, 1
BLOCK_BEFORE = {26: 0, 28: 1}  # the layers of timm's VGG-16 that are conv5_2 and conv5_3


def picture_vectors(vgg: Any, network: Any, pixels: Tensor) -> Tensor:
    """[P, 3, 224, 224] -> [P, 4096]"""
    for number, layer in enumerate(vgg.features):
        if number in BLOCK_BEFORE:
            pixels = network.picture.blocks[BLOCK_BEFORE[number]](pixels)
        pixels = layer(pixels)
    return vgg.pre_logits(pixels).flatten(1)


def next_words(
    network: Any, vectors: Tensor, words: Tensor, state: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """[C, 4096] and [C, L] -> log-probabilities [C, L, words], and the last state."""

    def drop(x: Tensor) -> Tensor:
        return functional.dropout(x, network.dropout.rate, network.training)

    w = drop(network.embedding(words))
    h, state = network.recurrent(w, state)
    text = functional.linear(torch.cat([w, drop(h)], 2), *network.from_text.parameters())
    m = 1.7159 * torch.tanh(2 / 3 * (text + (vectors @ network.from_picture.weight.T)[:, None]))
    return functional.linear(drop(m), *network.output.parameters()).log_softmax(2), state


def loss(network: Any, vectors: Tensor, captions: Tensor) -> Tensor:
    """`captions` [C, L] end in at least one END."""
    inputs = functional.pad(captions[:, :-1], (1, 0), value=END)
    chosen = next_words(network, vectors, inputs)[0].gather(2, captions[..., None])[..., 0]
    is_real = functional.pad(captions[:, :-1] != END, (1, 0), value=True)
    return -chosen[is_real].mean()


def search(network: Any, vector: Tensor, beam: int, max_words: int) -> tuple[list[int], float]:
    """One picture's beam search, over a list of captions so far with their scores and states."""
    kept: list[tuple[float, list[int], Any]] = [(0.0, [END], None)]
    for length in range(max_words + 1):
        ended = [one for one in kept if length and one[1][-1] == END]
        live = [one for one in kept if not (length and one[1][-1] == END)]
        last = torch.tensor([words[-1:] for _, words, _ in live], device=vector.device)
        state = torch.stack([one[2] for one in live], 1) if length else None
        scores, state = next_words(network, vector.expand(len(live), -1), last, state)
        scores[..., [UNKNOWN] if length else [END, UNKNOWN]] = -torch.inf
        scores = scores[:, 0, : END + 1] if length == max_words else scores[:, 0]
        best = scores.topk(min(beam, scores.shape[1]))
        longer = [
            (so_far + score, [*words, word], state[:, n])
            for n, (so_far, words, _) in enumerate(live)
            for score, word in zip(best.values[n].tolist(), best.indices[n].tolist(), strict=True)
        ]
        kept = sorted(ended + longer, key=lambda one: -one[0])[:beam]
        if kept[0][1][-1] == END:
            break
    return kept[0][1][1:-1], kept[0][0]
