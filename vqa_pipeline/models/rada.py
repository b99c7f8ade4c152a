"""RADA, the relation-aware dual attention model. Equation numbers are its paper's, and
docs/models.md lists what that leaves open.

Each side has two attentions, fused by an outer product. The question's are for entities and for
relations between words. The picture's are spatial, over regions, and semantic, over a description.

B is the batch size, R a number of packed rows, d the width, h the heads and r the rank.
Attention sees groups of G questions, padded to L places.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.models.nn.inputs import word_vectors
from vqa_pipeline.models.nn.kernels import Dropout, Linear, run_rnn, working_type
from vqa_pipeline.models.nn.layers import (
    Mlp,
    Network,
    RegionFeatures,
    attention,
    attention_pool,
    mean_pool,
)
from vqa_pipeline.models.nn.packing import Batch, Packing, Text
from vqa_pipeline.models.settings import ModelSettings, Sizes

GEOMETRY_WIDTH, SMALLEST_SIDE = 16, 1e-3


class Rada(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        own, d = settings.rada, settings.width
        self.embedding = word_vectors(settings, sizes)
        self.lstm = nn.LSTM(sizes.token_width, settings.lstm_width, batch_first=True)
        self.project_words = Linear(settings.lstm_width, d)
        self.entities = Pool(settings) if own.entities else None
        self.relations = Relations(settings, Pool(settings)) if own.relations else None
        self.question_fusion = Fusion([d] * (own.entities + own.relations), settings)

        if own.spatial:
            self.regions = RegionFeatures(settings, sizes)
            self.project_regions = Linear(sizes.feature_width, d)
            self.geometry = Mlp(4, GEOMETRY_WIDTH, settings.heads, 0)
            self.spatial = Relations(settings, Pool(settings, own.guided))
        if own.semantic:
            self.description = DescriptionEncoder(settings, sizes)
            self.semantic = Relations(settings, Pool(settings, own.guided))
        self.picture_fusion = Fusion([2 * d] * own.spatial + [d] * own.semantic, settings)

        self.hidden = Linear(2 * d, settings.fused_width)
        self.dropout = Dropout(settings.classifier_dropout)
        self.classifier = Linear(settings.fused_width, sizes.answers)

    def forward(self, batch: Batch) -> Tensor:
        own, words, regions = self.settings.rada, batch.words, batch.regions
        states = run_rnn(self.lstm, self.embedding(batch.tokens))  # eq. 4
        x = standardise(self.project_words(words.pack([states])))
        first, *others = (branch for branch in (self.entities, self.relations) if branch)
        question = self.question_fusion(
            [first(x, words, show=self.show_words), *(branch(x, words) for branch in others)]
        )

        attended = []
        if own.spatial:
            y = self.project_regions(self.regions(batch))
            biases = [self.geometry(pair_geometry(boxes)) for boxes, _ in regions.pad(batch.boxes)]
            foreground = self.spatial(y, regions, question, self.show_regions, biases)
            attended.append(torch.cat([foreground, mean_pool(y, regions)], dim=1))  # C
        if own.semantic:
            (text,) = batch.text
            attended.append(self.semantic(self.description(text), text.packing, question))  # C'
        picture = self.picture_fusion(attended)

        return self.classifier(self.dropout(self.hidden(picture, question).relu()))  # eq. 5-6


class Relations(nn.Module):
    """Eq. 1-2, MultiHead(X, X, X) with a residual, pooled to [B, d]."""

    def __init__(self, settings: ModelSettings, pool: "Pool") -> None:
        super().__init__()
        d, self.heads, self.pool = settings.width, settings.heads, pool
        self.query_key_value, self.output = Linear(d, 3 * d), Linear(d, d)
        self.dropout = Dropout(settings.dropout)
        self.norm = nn.LayerNorm(d)

    def forward(
        self,
        x: Tensor,
        packing: Packing,
        question: Tensor | None = None,
        show: nn.Module | None = None,
        biases: Sequence[Tensor] = (),  # each [G, key, query, h]
    ) -> Tensor:
        heads = attention(self.query_key_value(x), packing, self.heads, self.dropout, biases=biases)
        related = self.output(heads.squeeze(1))
        return self.pool(self.norm(x + self.dropout(related)).to(x.dtype), packing, question, show)


class Pool(nn.Module):
    """Concat(head_1, ..., head_h), where each head weighs the rows and sums its share of them.

    The heads' queries are learned. If guided, they are multiplied by the question.
    """

    def __init__(self, settings: ModelSettings, guided: bool = False) -> None:
        super().__init__()
        self.key = Linear(settings.width, settings.pool_width)
        self.guide = Linear(settings.width, settings.pool_width) if guided else None
        self.score = Linear(settings.pool_width, settings.heads)

    def forward(
        self,
        x: Tensor,
        packing: Packing,
        question: Tensor | None = None,
        show: nn.Module | None = None,
    ) -> Tensor:
        keys = self.key(x).relu()
        if self.guide is not None:
            keys = keys * packing.spread(self.guide(question))
        pooled = attention_pool(self.score(keys), x, packing, show)  # [B, h, d]
        shares = pooled.unflatten(2, (pooled.shape[1], -1)).diagonal(dim1=1, dim2=2)
        return shares.mT.flatten(1)


class Fusion(nn.Module):
    """Eq. 3, C (x) C' between projections of rank r, then that side's linear layer of eq. 5.

    Each projection ends in a 1, so the product keeps both factors. One branch has no product.
    """

    def __init__(self, widths: list[int], settings: ModelSettings) -> None:
        super().__init__()
        r, is_pair = settings.rada.rank, len(widths) == 2
        self.factors = nn.ModuleList(Linear(width, r) for width in widths if is_pair)
        self.dropout = Dropout(settings.dropout)
        self.output = Linear((r + 1) ** 2 if is_pair else widths[0], settings.width)
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, branches: list[Tensor]) -> Tensor:
        fused = branches[0]
        if self.factors:
            one, other = (
                functional.pad(standardise(factor(branch)), (0, 1), value=1)
                for factor, branch in zip(self.factors, branches, strict=True)
            )
            fused = (one[:, :, None] * other[:, None]).flatten(1)  # [B, (r + 1)^2]
        return self.norm(self.output(self.dropout(fused)))


class DescriptionEncoder(nn.Module):
    """A frozen encoder's token vectors, projected; or, in its place, an LSTM learned here."""

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        d, self.is_learned = settings.width, not sizes.text_width
        if self.is_learned:
            self.embedding = nn.Embedding(sizes.description_words, d)
            self.lstm = nn.LSTM(d, d, batch_first=True)
        else:
            self.project = Linear(sizes.text_width, d)

    def forward(self, text: Text) -> Tensor:
        if not self.is_learned:
            return self.project(text.rows.to(working_type(text.rows)))
        return text.packing.pack(
            [run_rnn(self.lstm, self.embedding(text.packing.as_one(text.rows)))]
        )


def standardise(x: Tensor) -> Tensor:
    """A product of small vectors is smaller still, and slow to learn from."""
    return functional.layer_norm(x, x.shape[-1:]).to(x.dtype)


def pair_geometry(boxes: Tensor) -> Tensor:
    """[G, L, 4] -> [G, key, query, 4]: the key's offset in the query's sides, and their ratio.

    The offset keeps its sign, so left differs from right. asinh is a logarithm that allows that.
    """
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=SMALLEST_SIDE)
    offsets = (centres[:, :, None] - centres[:, None]) / sides[:, None]
    return torch.cat([offsets.asinh(), (sides[:, :, None] / sides[:, None]).log()], dim=-1)
