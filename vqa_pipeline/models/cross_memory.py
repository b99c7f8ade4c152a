"""The network of "Visual Question Answering Model Based on Cross Memory Attention".

It is MCAN with two ideas from the Meshed-Memory Transformer: learned slots in self-attention, and
gated attention onto every encoder level. With no slots and the last level alone it is MCAN.
Equation numbers are the paper's. docs/model.md lists what the paper leaves open.

X is the question and Y the picture, both as packed rows (see packing.py). B is the batch size, T
the number of word rows, R of region rows, d the width, h the heads, and N the encoder levels.
"""

import torch
from torch import Tensor, nn

from vqa_pipeline.models.nn.inputs import Features, word_vectors
from vqa_pipeline.models.nn.kernels import Dropout, Linear, run_rnn
from vqa_pipeline.models.nn.layers import BoxGeometry, Mlp, Network, attention, attention_pool
from vqa_pipeline.models.nn.meanings import AnswerMeanings
from vqa_pipeline.models.nn.packing import Batch, Packing
from vqa_pipeline.models.settings import ModelSettings, Sizes

NORM_EPSILON = 1e-6


class CrossMemoryModel(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        d = settings.width
        self.embedding = word_vectors(settings, sizes)
        # A question encoder's states have their context already, and so replace the LSTM's.
        is_encoded, width = bool(sizes.state_width), sizes.state_width or settings.lstm_width
        self.lstm = None if is_encoded else nn.LSTM(sizes.word_width, width, batch_first=True)
        self.project_words = nn.Identity() if width == d and not is_encoded else Linear(width, d)
        self.features = Features(settings, sizes)
        self.project_regions = Linear(sizes.feature_width, d)
        self.project_boxes = BoxGeometry(d) if settings.box_geometry else None
        self.encoder = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.decoder_layers))
        self.all_levels = settings.levels == "all"
        self.pool_words = AttentionPool(settings)
        self.pool_regions = AttentionPool(settings)
        self.fused_norm = nn.LayerNorm(settings.fused_width, NORM_EPSILON)
        self.classifier = Linear(settings.fused_width, sizes.answers)
        self.meanings = AnswerMeanings(settings, sizes) if sizes.embeds_answers else None

    def forward(self, batch: Batch) -> Tensor:
        """Logits [B, answers]. Their sigmoid is each answer's score."""
        if self.lstm is None:
            x = self.embedding(batch.words.pack([batch.tokens]))
        else:
            x = batch.words.pack([run_rnn(self.lstm, self.embedding(batch.tokens))])
        x = self.project_words(x)  # [T, d]
        outputs = []
        for layer in self.encoder:
            x = layer(x, batch.words)
            outputs.append(x)
        levels = torch.stack(outputs if self.all_levels else [x], dim=1)  # [T, N, d]

        y = self.project_regions(self.features(batch))  # [R, d]
        if self.project_boxes is not None:
            y = y + self.project_boxes(batch.boxes)
        for layer in self.decoder:
            y = layer(y, batch.regions, levels, batch.words)

        question = self.pool_words(x, batch.words, self.show_words)
        picture = self.pool_regions(y, batch.regions, self.show_regions)
        fused = self.fused_norm(question + picture)  # eq. 12
        if self.meanings is None:
            return self.classifier(fused)
        return self.classifier(fused) + self.meanings(fused, self.features.pooled(batch))


class EncoderLayer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.attention = MemoryAttention(settings, settings.question_slots)
        self.feed_forward = feed_forward(settings)
        self.residuals = nn.ModuleList(Residual(settings) for _ in range(2))

    def forward(self, x: Tensor, words: Packing) -> Tensor:
        x = self.residuals[0](x, self.attention(x, words))
        return self.residuals[1](x, self.feed_forward(x))


class DecoderLayer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.attention = MemoryAttention(settings, settings.region_slots)
        self.cross_attention = GatedCrossAttention(settings)
        self.feed_forward = feed_forward(settings)
        self.residuals = nn.ModuleList(Residual(settings) for _ in range(3))

    def forward(self, y: Tensor, regions: Packing, levels: Tensor, words: Packing) -> Tensor:
        y = self.residuals[0](y, self.attention(y, regions))
        y = self.residuals[1](y, self.cross_attention(y, regions, levels, words))
        return self.residuals[2](y, self.feed_forward(y))


class MemoryAttention(nn.Module):
    """Eq. 5-7: attention(W_q X, [W_k X ; M_k], [W_v X ; M_v]), with slots M that no mask hides."""

    def __init__(self, settings: ModelSettings, slots: int) -> None:
        super().__init__()
        d, self.heads, self.slots = settings.width, settings.heads, slots
        self.query_key_value = Linear(d, 3 * d)
        self.output = Linear(d, d)
        self.dropout = Dropout(settings.dropout)
        if slots:
            # The Meshed-Memory Transformer's start and scales.
            head_width = d // self.heads
            self.key_slots = nn.Parameter(torch.randn(slots, d) / head_width)
            self.value_slots = nn.Parameter(torch.randn(slots, d) / slots)
            self.key_scale, self.value_scale = head_width**0.5, slots**0.5

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        memory = None
        if self.slots:
            memory = self.key_scale * self.key_slots, self.value_scale * self.value_slots
        heads = attention(self.query_key_value(x), packing, self.heads, self.dropout, slots=memory)
        return self.output(heads.squeeze(1))


class GatedCrossAttention(nn.Module):
    """Eq. 1-3: the sum over levels i of alpha_i * M_i, where

        M_i = attention(W_q Y, W_k X_i, W_v X_i)
        alpha_i = sigmoid(W_i [Y ; M_i] + b_i)

    The levels share W_q, W_k and W_v. With the last level alone there is no gate: that is eq. 9.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        d, self.heads = settings.width, settings.heads
        self.query = Linear(d, d)
        self.key_value = Linear(d, 2 * d)
        self.output = Linear(d, d)
        gates = settings.encoder_layers if settings.levels == "all" else 0
        self.gates = nn.ModuleList(Linear(2 * d, d) for _ in range(gates))
        self.dropout = Dropout(settings.dropout)

    def forward(self, y: Tensor, regions: Packing, levels: Tensor, words: Packing) -> Tensor:
        onto = self.key_value(levels), words
        heads = attention(self.query(y), regions, self.heads, self.dropout, onto)  # [R, N, d]
        attended = self.output(heads).unbind(1)  # each M_i
        if not self.gates:
            return attended[0]
        gated = [gate(y, m).sigmoid() * m for gate, m in zip(self.gates, attended, strict=True)]
        return sum(gated[1:], gated[0])


def feed_forward(settings: ModelSettings) -> Mlp:
    """Eq. 8."""
    return Mlp(settings.width, settings.feed_forward_width, settings.width, settings.dropout)


class Residual(nn.Module):
    """LayerNorm(x + dropout(sub-layer(x)))"""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.dropout = Dropout(settings.dropout)
        self.norm = nn.LayerNorm(settings.width, NORM_EPSILON)

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return self.norm(x + self.dropout(update)).to(update.dtype)


class AttentionPool(nn.Module):
    """Eq. 10-11, sum_i softmax(MLP(X))_i x_i, and that side's matrix in eq. 12."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.score = Mlp(settings.width, settings.pool_width, 1, settings.dropout)
        self.output = Linear(settings.width, settings.fused_width)

    def forward(self, x: Tensor, packing: Packing, show: nn.Module) -> Tensor:
        pooled = attention_pool(self.score(x), x, packing, show)
        return self.output(pooled.squeeze(1))  # [B, fused width]
