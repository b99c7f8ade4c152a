"""The model of "Learning to Count Objects in Natural Images for Visual Question Answering": two
glimpses at the regions, the first of which is also counted (see counting.py).

B is the batch size, R the number of region rows and F the feature width.
"""

from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.models.nn.counting import OBJECTS, Counting
from vqa_pipeline.models.nn.inputs import word_vectors
from vqa_pipeline.models.nn.kernels import Dropout, Linear, run_rnn_unpadded
from vqa_pipeline.models.nn.layers import (
    Network,
    RegionFeatures,
    attention_pool,
    last_state,
    start_answers_unlikely,
)
from vqa_pipeline.models.nn.packing import Batch
from vqa_pipeline.models.settings import ModelSettings, Sizes

GLIMPSES = 2


class Counter(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        d, q_width, fused = settings.width, settings.lstm_width, settings.fused_width
        self.embedding = word_vectors(settings, sizes)
        self.rnn = nn.GRU(sizes.token_width, q_width, batch_first=True)
        self.regions = RegionFeatures(settings, sizes)
        self.dropout = Dropout(settings.dropout)
        self.attend_regions = Linear(sizes.feature_width, d, bias=False)
        self.attend_words = Linear(q_width, d)
        self.attention = Linear(d, GLIMPSES)
        self.counting = Counting()
        self.project_regions = Linear(GLIMPSES * sizes.feature_width, fused)
        self.project_words, self.project_count = Linear(q_width, fused), Linear(OBJECTS + 1, fused)
        self.count_norm, self.fused_norm = nn.BatchNorm1d(fused), nn.BatchNorm1d(fused)
        self.classifier = Linear(fused, sizes.answers)
        for layer in (self.rnn, *(m for m in self.children() if isinstance(m, Linear))):
            for name, tensor in layer.named_parameters():
                for part in tensor.chunk(3 if layer is self.rnn else 1):  # each gate by itself
                    (nn.init.zeros_ if "bias" in name else nn.init.xavier_uniform_)(part)
        start_answers_unlikely(self.classifier)

    def forward(self, batch: Batch) -> Tensor:
        drop, regions = self.dropout, batch.regions
        states = run_rnn_unpadded(
            self.rnn, drop(self.embedding(batch.tokens)).tanh(), batch.words.mask
        )
        q = last_state(states, batch.words.mask)
        v = functional.normalize(self.regions(batch))  # [R, F]

        joint = fuse(self.attend_regions(drop(v)), regions.spread(self.attend_words(drop(q))))
        scores = self.attention(drop(joint))  # [R, glimpses]
        attended = attention_pool(scores, v, regions, self.show_regions).flatten(1)
        count = self.counting(
            regions.as_one(scores[:, 0]), regions.as_one(batch.boxes), regions.mask
        )

        x = fuse(self.project_regions(drop(attended)), self.project_words(drop(q)))
        x = x + self.count_norm(self.project_count(count).relu())
        return self.classifier(drop(self.fused_norm(x)))


def fuse(x: Tensor, y: Tensor) -> Tensor:
    return (x + y).relu() - (x - y).square()
