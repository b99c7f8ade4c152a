"""MFH, of "Beyond Bilinear: Generalized Multimodal Factorized High-Order Pooling for Visual
Question Answering", as OpenVQA builds it.

B is the batch size, T the number of word rows, R of region rows, F the feature width, g the
glimpses, k the factors and o the width of one block's output (`model.fused_width`).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.models.nn.inputs import word_vectors
from vqa_pipeline.models.nn.kernels import Dropout, Linear, run_rnn
from vqa_pipeline.models.nn.layers import (
    Mlp,
    Network,
    RegionFeatures,
    attention_pool,
    start_answers_unlikely,
)
from vqa_pipeline.models.nn.packing import Batch, Packing
from vqa_pipeline.models.settings import ModelSettings, Sizes


class Mfh(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        g, o, rate = settings.mfh.glimpses, settings.fused_width, settings.dropout
        q_width, v_width = g * settings.lstm_width, sizes.feature_width
        self.embedding = word_vectors(settings, sizes)
        self.rnn = nn.LSTM(sizes.token_width, settings.lstm_width, batch_first=True)
        self.regions = RegionFeatures(settings, sizes)
        self.dropout = Dropout(rate)
        self.pool_words = Mlp(settings.lstm_width, settings.pool_width, g, rate)
        self.attention = FactorisedBilinear(v_width, q_width, settings)
        self.pool_regions = Mlp(o, settings.pool_width, g, rate)
        self.first = FactorisedBilinear(g * v_width, q_width, settings)
        self.second = FactorisedBilinear(g * v_width, q_width, settings)
        self.classifier = Linear(2 * o, sizes.answers)
        start_answers_unlikely(self.classifier)

    def forward(self, batch: Batch) -> Tensor:
        words, regions = batch.words, batch.regions
        states = run_rnn(self.rnn, self.dropout(self.embedding(batch.tokens)))
        x = self.dropout(words.pack([states]))  # [T, LSTM width]
        q = attention_pool(self.pool_words(x), x, words, self.show_words).flatten(1)

        v = self.dropout(self.regions(batch))  # [R, F]
        z, _ = self.attention(v, q, regions=regions)
        scores = self.pool_regions(normalise_together(z, regions))  # [R, g]
        attended = attention_pool(scores, v, regions, self.show_regions).flatten(1)  # [B, g F]

        first, product = self.first(attended, q)
        second, _ = self.second(attended, q, product)
        return self.classifier(functional.normalize(first), functional.normalize(second))


class FactorisedBilinear(nn.Module):
    """MFB: sum-pool U v * V q in groups of k, then take the signed square root."""

    def __init__(self, v_width: int, q_width: int, settings: ModelSettings) -> None:
        super().__init__()
        self.factors = settings.mfh.factors
        self.region = Linear(v_width, self.factors * settings.fused_width)
        self.question = Linear(q_width, self.factors * settings.fused_width)
        self.dropout = Dropout(settings.dropout)

    def forward(
        self, v: Tensor, q: Tensor, earlier: Tensor | None = None, regions: Packing | None = None
    ) -> tuple[Tensor, Tensor]:
        """The result [., o], and the product [., k o] that a later block is multiplied by.

        The k factors of an output lie o apart, so that summing them adds whole vectors.
        """
        asked = self.question(q)
        product = self.region(v) * (regions.spread(asked) if regions else asked)
        product = self.dropout(product if earlier is None else product * earlier)
        z = product.unflatten(1, (self.factors, -1)).sum(1)
        return z.relu().sqrt() - (-z).relu().sqrt(), product  # so, the slope at 0 is 0


def normalise_together(z: Tensor, regions: Packing) -> Tensor:
    """[R, o], scaled so that each question's regions have unit length as one vector."""
    squares = regions.pad(z.float().square().sum(1))
    totals = torch.cat([group.masked_fill(~mask, 0).sum(1) for group, mask in squares])  # [B]
    return z * regions.spread(totals.clamp(min=1e-24).rsqrt().to(z.dtype)[:, None])
