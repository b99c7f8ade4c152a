"""The cross-memory model as its equations read: padded, in float32, with nothing fused.

It is the tests' oracle and the benchmark's baseline, so it shares no code with the package.
"""

import math
import re

import torch
from torch import Tensor, nn

from vqa_pipeline.models.settings import ModelSettings, Sizes


class Attention(nn.Module):
    def __init__(self, s: ModelSettings, slots: int = 0) -> None:
        super().__init__()
        self.heads, self.slots = s.heads, slots
        self.query, self.key, self.value, self.output = (
            nn.Linear(s.width, s.width) for _ in "qkvo"
        )
        self.dropout = nn.Dropout(s.dropout)
        if slots:
            self.key_slots = nn.Parameter(torch.randn(slots, s.width) * s.heads / s.width)
            self.value_slots = nn.Parameter(torch.randn(slots, s.width) / slots)

    def forward(self, q: Tensor, x: Tensor, is_padding: Tensor) -> Tensor:
        """`q` is already projected, so that the encoder's levels can share it."""
        batch, head_width = len(x), x.shape[-1] // self.heads
        k, v = self.key(x), self.value(x)
        if self.slots:  # eq. 6-7
            k = torch.cat([k, math.sqrt(head_width) * self.key_slots.expand(batch, -1, -1)], 1)
            v = torch.cat([v, math.sqrt(self.slots) * self.value_slots.expand(batch, -1, -1)], 1)
            is_padding = torch.cat([is_padding, is_padding.new_zeros(batch, self.slots)], 1)
        q, k, v = (t.view(batch, -1, self.heads, head_width).transpose(1, 2) for t in (q, k, v))
        scores = q @ k.transpose(2, 3) / math.sqrt(head_width)  # eq. 4
        weights = self.dropout(scores.masked_fill(is_padding[:, None, None], -1e9).softmax(-1))
        return self.output((weights @ v).transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, s: ModelSettings, hidden: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(s.width, hidden), nn.Linear(hidden, outputs)
        self.dropout = nn.Dropout(s.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.dropout(self.hidden(x).relu()))  # eq. 8


class Layer(nn.Module):
    def __init__(self, s: ModelSettings, slots: int, guided: bool) -> None:
        super().__init__()
        self.attention = Attention(s, slots)
        if guided:
            self.cross_attention = Attention(s)
            levels = s.encoder_layers if s.levels == "all" else 0
            self.gates = nn.ModuleList(nn.Linear(2 * s.width, s.width) for _ in range(levels))
        self.feed_forward = Mlp(s, s.feed_forward_width, s.width)
        self.norms = nn.ModuleList(nn.LayerNorm(s.width, 1e-6) for _ in range(2 + guided))
        self.dropout = nn.Dropout(s.dropout)

    def forward(self, y: Tensor, y_padding: Tensor, xs: list[Tensor], x_padding: Tensor) -> Tensor:
        y = self.norms[0](y + self.dropout(self.attention(self.attention.query(y), y, y_padding)))
        if xs:
            q = self.cross_attention.query(y)
            if self.gates:
                guided = torch.zeros_like(y)
                for x, gate in zip(xs, self.gates, strict=True):
                    m = self.cross_attention(q, x, x_padding)  # eq. 1
                    guided = guided + torch.sigmoid(gate(torch.cat([y, m], -1))) * m  # eq. 2-3
            else:
                guided = self.cross_attention(q, xs[-1], x_padding)  # eq. 9
            y = self.norms[1](y + self.dropout(guided))
        return self.norms[-1](y + self.dropout(self.feed_forward(y)))


class Pool(nn.Module):
    def __init__(self, s: ModelSettings) -> None:
        super().__init__()
        self.score, self.output = Mlp(s, s.pool_width, 1), nn.Linear(s.width, s.fused_width)

    def forward(self, x: Tensor, is_padding: Tensor) -> Tensor:
        weights = self.score(x).masked_fill(is_padding[..., None], -1e9).softmax(1)
        return self.output((weights * x).sum(1))  # eq. 10-11


class PlainModel(nn.Module):
    def __init__(self, s: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.words, sizes.word_width)
        self.lstm = nn.LSTM(sizes.word_width, s.width, batch_first=True)
        self.project_regions = nn.Linear(sizes.feature_width, s.width)
        self.encoder = nn.ModuleList(
            Layer(s, s.question_slots, False) for _ in range(s.encoder_layers)
        )
        self.decoder = nn.ModuleList(
            Layer(s, s.region_slots, True) for _ in range(s.decoder_layers)
        )
        self.pool_words, self.pool_regions = Pool(s), Pool(s)
        self.fused_norm = nn.LayerNorm(s.fused_width, 1e-6)
        self.classifier = nn.Linear(s.fused_width, sizes.answers)

    def forward(self, token_ids: Tensor, features: Tensor, _: Tensor, is_region: Tensor) -> Tensor:
        """A padded batch, whose boxes it ignores -> logits [B, answers]"""
        x_padding, y_padding = token_ids == 0, ~is_region
        x, xs = self.lstm(self.embedding(token_ids))[0], []
        for layer in self.encoder:
            x = layer(x, x_padding, [], x_padding)
            xs.append(x)
        y = self.project_regions(features)
        for layer in self.decoder:
            y = layer(y, y_padding, xs, x_padding)
        z = self.fused_norm(self.pool_words(x, x_padding) + self.pool_regions(y, y_padding))
        return self.classifier(z)  # eq. 12


class UnbiasedNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        return self.weight * centred / (x.std(-1, keepdim=True) + 1e-6) + self.bias


def as_mcan_vqa(model: nn.Module) -> nn.Module:
    """With the layer norm that mcan-vqa spells out in place of torch's fused one."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.LayerNorm):
            model.set_submodule(name, UnbiasedNorm(len(layer.weight)))
    return model


def in_package_layout(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """This model's weights, or their gradients, under the names that the package's model uses."""
    fused: dict[str, list[Tensor]] = {}
    for name, tensor in tensors.items():
        name = re.sub(r"\.attention\.(query|key|value)\.", ".attention.query_key_value.", name)
        name = re.sub(r"\.cross_attention\.(key|value)\.", ".cross_attention.key_value.", name)
        name = re.sub(r"\.norms\.(\d)\.", r".residuals.\1.norm.", name)
        fused.setdefault(name.replace(".gates.", ".cross_attention.gates."), []).append(tensor)
    return {name: torch.cat(parts) for name, parts in fused.items()}
