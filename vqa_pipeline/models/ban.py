"""BAN, of "Bilinear Attention Networks": attention over all pairs of a region and a word, whose
glimpses are added to the words' states one after another, each with a count (see counting.py).

B is the batch size, T the number of word rows, R of region rows, g the glimpses and d the width.
Attention sees groups of G questions, padded to V regions and Q words.
"""

import torch
from torch import Tensor, nn

from vqa_pipeline.models.nn.counting import OBJECTS, Counting
from vqa_pipeline.models.nn.inputs import States
from vqa_pipeline.models.nn.kernels import Dropout, run_rnn_unpadded
from vqa_pipeline.models.nn.layers import Network, NormedLinear, RegionFeatures
from vqa_pipeline.models.nn.packing import Batch, Packing
from vqa_pipeline.models.settings import ModelSettings, Sizes

RANK_FACTOR = 3  # attention's inner width, as a multiple of d


class Ban(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        d = settings.width
        self.embedding = States(settings, sizes) if sizes.state_width else TwoEmbeddings(sizes)
        self.rnn = nn.GRU(sizes.state_width or 2 * sizes.word_width, d, batch_first=True)
        self.regions = RegionFeatures(settings, sizes)
        self.attention = BilinearAttention(settings, sizes)
        self.counting = Counting() if settings.ban.counting else None
        self.glimpses = nn.ModuleList(
            Glimpse(settings, sizes) for _ in range(settings.ban.glimpses)
        )
        self.hidden = NormedLinear(d, settings.fused_width)
        self.dropout = Dropout(settings.classifier_dropout)
        self.classifier = NormedLinear(settings.fused_width, sizes.answers)

    def forward(self, batch: Batch) -> Tensor:
        words, regions = batch.words, batch.regions
        states = run_rnn_unpadded(self.rnn, self.embedding(batch.tokens), words.mask)
        x = words.pack([states])  # [T, d]
        v = self.regions(batch)
        logits = self.attention(v, regions, x, words)  # each [G, g, V, Q]
        maps = [group.flatten(2).softmax(-1).view_as(group) for group in logits]
        for group in maps:
            self.show_words(group.detach().sum(2).mean(1))
            self.show_regions(group.detach().sum(3).mean(1))

        counts = self._count(logits, batch)
        for n, glimpse in enumerate(self.glimpses):
            weights = [group[:, n] for group in maps]
            x = x + words.spread(glimpse(v, regions, x, words, weights, counts[n]))
        ((states, is_word),) = words.pad(x)
        summed = (states * is_word[..., None]).sum(1)
        return self.classifier(self.dropout(self.hidden(summed).relu()))

    def _count(self, logits: list[Tensor], batch: Batch) -> list[Tensor | None]:
        """For each glimpse, [B, 11], from each region's best logit. All are counted in one pass."""
        regions, g = batch.regions, len(self.glimpses)
        if self.counting is None:
            return [None] * g
        best = regions.as_one(regions.pack([group.amax(3).mT for group in logits]))  # [B, V, g]
        boxes = regions.as_one(batch.boxes).repeat(g, 1, 1)
        counts = self.counting(
            best.permute(2, 0, 1).flatten(0, 1), boxes, regions.mask.repeat(g, 1)
        )
        return list(counts.chunk(g))


class TwoEmbeddings(nn.Embedding):
    """Each word's learned vector, beside a fixed copy of the one that it started from."""

    fixed: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes.words, sizes.word_width)
        self.register_buffer("fixed", self.weight.detach().clone())

    def forward(self, ids: Tensor) -> Tensor:
        return torch.cat([super().forward(ids), self.fixed[ids]], dim=-1)


class Projection(NormedLinear):
    """relu(W dropout(x))"""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.dropout(x)).relu_()


class BilinearAttention(nn.Module):
    """A_g = softmax(((1 p_g^T) * X^T U) V^T Y) before its softmax, with -inf at padding."""

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        inner, g = RANK_FACTOR * settings.width, settings.ban.glimpses
        self.region = Projection(sizes.feature_width, inner, settings.dropout)
        self.word = Projection(settings.width, inner, settings.dropout)
        self.dropout = Dropout(settings.classifier_dropout)
        self.p = nn.Parameter(torch.randn(g, inner))
        self.gain = nn.Parameter(self.p.detach().norm())
        self.bias = nn.Parameter(torch.randn(g))

    def forward(self, v: Tensor, regions: Packing, x: Tensor, words: Packing) -> list[Tensor]:
        ((q, is_word),) = words.pad(self.word(x))
        p = (self.p * (self.gain / self.p.norm())).to(q.dtype)
        groups = regions.pad(self.dropout(self.region(v))), regions.split(q), regions.split(is_word)
        logits = []
        for (projected, is_region), asked, is_asked in zip(*groups, strict=True):
            # p goes onto the words, which are far fewer than the regions.
            weighted = (p[:, None] * asked[:, None]).flatten(1, 2)  # [G, g Q, inner]
            pairs = (projected @ weighted.mT).unflatten(2, (len(p), -1)).transpose(1, 2).float()
            is_pair = is_region[:, None, :, None] & is_asked[:, None, None]
            logits.append((pairs + self.bias[:, None, None]).masked_fill(~is_pair, -torch.inf))
        return logits


class Glimpse(nn.Module):
    """P f + relu(W count), where f_k = (X^T U')_k^T A (Y^T V')_k"""

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        d, rate = settings.width, settings.dropout
        self.region, self.word = Projection(sizes.feature_width, d, rate), Projection(d, d, rate)
        self.dropout = Dropout(rate)
        self.output = NormedLinear(d, d)
        self.count = Projection(OBJECTS + 1, d, 0) if settings.ban.counting else None

    def forward(
        self,
        v: Tensor,
        regions: Packing,
        x: Tensor,
        words: Packing,
        weights: list[Tensor],
        count: Tensor | None,
    ) -> Tensor:
        groups = zip(weights, regions.pad(self.region(v)), strict=True)
        seen = torch.cat([a.mT.to(projected.dtype) @ projected for a, (projected, _) in groups])
        ((q, _),) = words.pad(self.word(x))  # [B, Q, d], as `seen` is
        update = self.output(self.dropout((seen * q).sum(1)))
        return update if self.count is None else update + self.count(count)
