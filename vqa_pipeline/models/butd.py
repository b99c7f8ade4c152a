"""The baseline of "Bottom-Up and Top-Down Attention for Image Captioning and Visual Question
Answering": one attention over regions, then a product with the question.

The two published implementations differ, and `model.butd.variant` chooses:

- `openvqa`: an LSTM, ELU, and attention from the concatenation of region and question.
- `original` (bottom-up-attention-vqa): a GRU, ReLU, and attention from their product.

B is the batch size, R the number of region rows, F the feature width and d the model's width.
"""

from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.models.nn.inputs import word_vectors
from vqa_pipeline.models.nn.kernels import Dropout, linear, run_rnn_unpadded
from vqa_pipeline.models.nn.layers import (
    Network,
    NormedLinear,
    RegionFeatures,
    attention_pool,
    last_state,
)
from vqa_pipeline.models.nn.packing import Batch, Packing
from vqa_pipeline.models.settings import ModelSettings, Sizes


class Butd(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        d, q_width, v_width = settings.width, settings.lstm_width, sizes.feature_width
        is_original = settings.butd.variant == "original"
        self.embedding = word_vectors(settings, sizes)
        self.rnn = (nn.GRU if is_original else nn.LSTM)(
            sizes.token_width, q_width, batch_first=True
        )
        self.regions = RegionFeatures(settings, sizes)
        attention = ProductAttention if is_original else ConcatenationAttention
        self.attention = attention(v_width, q_width, d, settings.dropout)
        self.activation = nn.ReLU() if is_original else nn.ELU()
        self.project_words, self.project_regions = (
            NormedLinear(q_width, d),
            NormedLinear(v_width, d),
        )
        self.hidden = NormedLinear(d, settings.fused_width)
        self.dropout = Dropout(settings.classifier_dropout)
        self.classifier = NormedLinear(settings.fused_width, sizes.answers)

    def forward(self, batch: Batch) -> Tensor:
        is_word = batch.words.mask
        q = last_state(run_rnn_unpadded(self.rnn, self.embedding(batch.tokens), is_word), is_word)
        v = self.regions(batch)  # [R, F]
        scores = self.attention(v, q, batch.regions)  # [R, 1]
        attended = attention_pool(scores, v, batch.regions, self.show_regions).squeeze(1)  # [B, F]
        joint = self.activation(self.project_words(q)) * self.activation(
            self.project_regions(attended)
        )
        return self.classifier(self.dropout(self.hidden(joint).relu()))


class ProductAttention(nn.Module):
    """w . (relu(W_v v) * relu(W_q q))"""

    def __init__(self, v_width: int, q_width: int, d: int, dropout: float) -> None:
        super().__init__()
        self.region, self.question = NormedLinear(v_width, d), NormedLinear(q_width, d)
        self.dropout = Dropout(dropout)
        self.score = NormedLinear(d, 1)

    def forward(self, v: Tensor, q: Tensor, regions: Packing) -> Tensor:
        joint = self.region(v).relu() * regions.spread(self.question(q).relu())
        return self.score(self.dropout(joint))


class ConcatenationAttention(nn.Module):
    """w . elu(W [W_v v ; W_q q]), with the question's half computed once for all its regions."""

    def __init__(self, v_width: int, q_width: int, d: int, dropout: float) -> None:
        super().__init__()
        self.region, self.question = NormedLinear(v_width, v_width), NormedLinear(q_width, q_width)
        self.dropout = Dropout(dropout)
        self.joint = NormedLinear(v_width + q_width, d)
        self.score = NormedLinear(d, 1)

    def forward(self, v: Tensor, q: Tensor, regions: Packing) -> Tensor:
        for_v, for_q = self.joint.normed_weight().split([v.shape[1], q.shape[1]], dim=1)
        asked = linear(self.dropout(self.question(q)), for_q, self.joint.bias)  # [B, d]
        joint = linear(self.dropout(self.region(v)), for_v) + regions.spread(asked)
        return self.score(functional.elu(joint))
