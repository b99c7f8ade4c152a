"""Linear and recurrent layers, dropout and attention, in the form that a device runs fastest."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from vqa_pipeline.runtime.device import cpu_has_bfloat16

LEAST_WORK_FOR_ONEDNN = 1 << 25  # multiply-adds
NARROWEST_GRU_TO_PACK = 512


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch gives float32 products to MKL, which runs at half of oneDNN's speed on AMD CPUs.

    Convolutions go to oneDNN, and a 1 x 1 convolution is the same product.
    """
    if not (
        _is_eager_cpu(x)
        and torch.backends.mkl.is_available()
        and not torch.is_autocast_enabled("cpu")
        and x.numel() * len(weight) >= LEAST_WORK_FOR_ONEDNN
    ):
        return functional.linear(x, weight, bias)
    pixels = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)  # channels last
    product = functional.conv2d(pixels, weight[..., None, None], bias)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, *parts: Tensor) -> Tensor:
        """W [a ; b ; ...] + bias. The parts are not joined, which would keep a copy of each."""
        if len(parts) == 1:
            return linear(parts[0], self.weight, self.bias)
        first, *others = zip(parts, self.weight.split([p.shape[-1] for p in parts], 1), strict=True)
        return sum((linear(*other) for other in others), linear(*first, self.bias))


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate == 0 or not _is_eager_cpu(x):
        return functional.dropout(x, rate, training=rate > 0)
    # torch's CPU dropout draws a slow number for each element. Here a quick one serves four.
    draws = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((x.numel() + 3) // 4)
    uniform = draws.view(np.uint16)[: x.numel()].reshape(x.shape)
    kept = torch.from_numpy((uniform >= round(rate * 2**16)).view(np.uint8))
    return (x * kept).mul_(1 / (1 - rate))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.rate if self.training else 0)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    drop: Dropout,
    bias: Tensor | None = None,
) -> Tensor:
    """softmax(q k / sqrt(e) + bias) v for each head, onto each of N sequences at once.

    [B, h, Lq, e], twice [B, h, N, Lk, e], and [B, Lk] -> [B, h, N, Lq, e]. These are plain
    products: the fused kernels' tiles would be mostly empty, and the CPU's has no dropout.
    """
    # Keys lie along the rows, so that softmax vectorises over queries however few keys there are.
    scores = (key.flatten(2, 3) * key.shape[-1] ** -0.5) @ query.mT
    hidden = torch.where(mask, 0.0, -torch.inf).to(scores.dtype)[:, None, None, :, None]
    bias = hidden if bias is None else hidden + bias
    weights = (scores.unflatten(2, key.shape[2:4]) + bias).softmax(-2)  # [B, h, N, Lk, Lq]
    return drop(weights).mT @ value


def run_rnn(network: nn.RNNBase, vectors: Tensor) -> Tensor:
    """Every state [B, L, width]. It runs forwards, so padding on the right reaches no real word."""
    dtype = working_type(vectors)
    # cuDNN would take float16, which underflows.
    with torch.autocast("cuda", enabled=False), available_lstm_kernel():
        return network(vectors.float())[0].to(dtype)


def available_lstm_kernel() -> AbstractContextManager[object]:
    """Under autocast torch gives an LSTM to oneDNN, which fails on a CPU without bfloat16."""
    if torch.is_autocast_enabled("cpu") and not cpu_has_bfloat16():
        return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)
    return nullcontext()


def run_rnn_unpadded(network: nn.RNNBase, vectors: Tensor, is_real: Tensor) -> Tensor:
    """`run_rnn`, with anything at the padding. A CPU has no fused GRU, so a wide one skips that."""
    is_wide_gru = isinstance(network, nn.GRU) and network.hidden_size >= NARROWEST_GRU_TO_PACK
    if not (is_wide_gru and _is_eager_cpu(vectors)):
        return run_rnn(network, vectors)
    packed = rnn.pack_padded_sequence(vectors.float(), is_real.sum(1), True, enforce_sorted=False)
    states, _ = rnn.pad_packed_sequence(network(packed)[0], True, total_length=is_real.shape[1])
    return states.to(working_type(vectors))


def working_type(x: Tensor) -> torch.dtype:
    """What linear layers compute in, on the device of `x`."""
    device = "cuda" if x.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32


def _is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling()
