"""Dropout and attention, each in the form that its device runs fastest."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate == 0 or not x.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(x, rate, training=rate > 0)
    # torch's CPU dropout draws a number for each element on one thread. Here a draw serves four.
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    uniform = draws.view(torch.int16)[: x.numel()].view(x.shape)
    kept = (uniform >= round(rate * 2**16) - 2**15).to(x.dtype)
    return (x * kept).mul_(1 / (1 - rate))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate

    @property
    def rate(self) -> float:
        return self._rate if self.training else 0.0

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.rate)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, rate: float) -> Tensor:
    """Eq. 4 for each head: [B, h, Lq, e], twice [B, h, Lk, e] and [B, Lk] -> [B, h, Lq, e]."""
    mask = mask[:, None, None]
    if not query.is_cpu:
        return functional.scaled_dot_product_attention(query, key, value, mask, rate)
    # The fused CPU kernel has no dropout, and torch's stand-in for it computes in float32.
    scores = query @ (key * key.shape[-1] ** -0.5).transpose(-1, -2)
    scores += torch.where(mask, 0.0, -torch.inf).to(scores.dtype)
    return dropout(scores.softmax(-1), rate) @ value
