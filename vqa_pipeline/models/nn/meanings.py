"""Answers that know their meaning, from the text tower of the encoder that made the features.

B is the batch size, A the number of answers and F the feature width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.models.nn.kernels import Linear, linear
from vqa_pipeline.models.settings import ModelSettings, Sizes


class AnswerMeanings(nn.Module):
    """Two more terms for the logit of an answer whose embedding is e:

        (W z) . e / sqrt(F) + gate(z) * standardised(v . e)

    z is the fused vector and v the picture's pooled embedding. The first term shares what is
    learned among answers that mean much the same. The second is how well the answer describes the
    picture, which the encoder knows even of answers that training seldom meets.
    """

    answers: Tensor  # [A, F]

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.register_buffer("answers", torch.zeros(sizes.answers, sizes.feature_width))
        self.project = Linear(settings.fused_width, sizes.feature_width)
        self.gate = Linear(settings.fused_width, 1)
        nn.init.zeros_(self.gate.weight)
        nn.init.ones_(self.gate.bias)

    def know(self, embeddings: Tensor) -> None:
        """Standardised over the answers, since all of a text tower's embeddings are much alike."""
        embeddings = functional.normalize(embeddings)
        deviation, mean = torch.std_mean(embeddings, 0, correction=0)
        self.answers.copy_((embeddings - mean) / deviation.clamp(min=1e-4))

    def forward(self, fused: Tensor, pooled: Tensor) -> Tensor:
        """[B, fused width] and [B, F] -> [B, A]"""
        meant = linear(self.project(fused), self.answers) * self.answers.shape[1] ** -0.5
        shown = functional.layer_norm(linear(pooled, self.answers), self.answers.shape[:1])
        return meant + self.gate(fused) * shown
