"""Beam search for many pictures at once. P is their number, K the beam's and V the words'."""

import torch
from torch import Tensor

from vqa_pipeline.captioning.mrnn import BOUNDARY, MultimodalRnn
from vqa_pipeline.text.tokens import UNKNOWN


@torch.no_grad()
def beam_search(
    network: MultimodalRnn, seen: Tensor, beam: int, max_words: int
) -> tuple[list[list[int]], list[float]]:
    """For each row of `seen`, the likeliest caption found, and its log-probability with its end.

    A caption has 1 to `max_words` words, none of them unknown. One that has ended keeps its place
    and its score, and since scores only fall, the search is over when the best has ended.
    """
    pictures = torch.arange(len(seen), device=seen.device)[:, None]
    words = seen.new_full((len(seen), 1, 1), BOUNDARY, dtype=torch.int64)  # [P, K, so far]
    scores, h = seen.new_zeros(len(seen), 1), None
    for length in range(max_words + 1):
        last, width = words[..., -1], words.shape[1]
        next_word, h = network.step(last.flatten(), h, seen.repeat_interleave(width, 0))
        next_word = next_word.unflatten(0, last.shape)  # [P, K, V]
        next_word[..., UNKNOWN] = -torch.inf
        if length == 0:
            next_word[..., BOUNDARY] = -torch.inf
        else:
            has_ended = last == BOUNDARY
            ending = next_word[..., BOUNDARY].masked_fill(has_ended, 0)
            next_word.masked_fill_((has_ended | (length == max_words))[..., None], -torch.inf)
            next_word[..., BOUNDARY] = ending

        candidates = next_word.add_(scores[..., None]).flatten(1)
        scores, best = candidates.topk(min(beam, candidates.shape[1]))
        parents, chosen = best // next_word.shape[2], best % next_word.shape[2]
        words = torch.cat([words[pictures, parents], chosen[..., None]], dim=2)
        h = h.unflatten(0, last.shape)[pictures, parents].flatten(0, 1)
        if (chosen[:, 0] == BOUNDARY).all():
            break
    captions = [[word for word in row if word != BOUNDARY] for row in words[:, 0].tolist()]
    return captions, scores[:, 0].tolist()
