"""Where frozen values enter a network: a picture's features, and a question encoder's states."""

import torch
from torch import Tensor, nn

from vqa_pipeline.models.nn.kernels import Dropout, working_type
from vqa_pipeline.models.nn.packing import Batch
from vqa_pipeline.models.settings import ModelSettings, Sizes

LEAST_DEVIATION = 0.05  # as a share of the channels' mean, or a rare channel would swamp the rest


class Frozen(nn.Module):
    """With model.standardise, each channel gets mean 0 and deviation 1 over the training data."""

    mean: Tensor  # [kinds of rows, width]
    scale: Tensor

    def __init__(self, settings: ModelSettings, kinds: int, width: int) -> None:
        super().__init__()
        self.standardises, self.dropout = settings.standardise, Dropout(settings.input_dropout)
        if settings.standardise:
            self.register_buffer("mean", torch.zeros(kinds, width))
            self.register_buffer("scale", torch.ones(kinds, width))

    def rows_of(self, batch: Batch) -> list[Tensor]:
        """The real rows of each kind."""
        raise NotImplementedError

    def fit(self, sample: Batch) -> None:
        for kind, rows in enumerate(self.rows_of(sample) if self.standardises else ()):
            deviation, self.mean[kind] = torch.std_mean(rows.float(), 0, correction=0)
            if deviation.any():
                self.scale[kind] = 1 / deviation.clamp(min=LEAST_DEVIATION * deviation.mean())

    def standardised(self, rows: Tensor, kinds: Tensor | int = 0) -> Tensor:
        if self.standardises:
            rows = (rows - self.mean[kinds]).mul_(self.scale[kinds])
        return rows.to(working_type(rows))


class Features(Frozen):
    """[R, feature width]. A pooled embedding has other statistics than the cells beside it."""

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, 1 + sizes.has_pooled, sizes.feature_width)
        self.has_pooled = sizes.has_pooled

    def rows_of(self, batch: Batch) -> list[Tensor]:
        is_real, is_pooled = batch.regions.row_is_real, batch.regions.is_first & self.has_pooled
        kinds = [is_real & ~is_pooled, is_pooled]
        return [batch.features[is_own] for is_own in kinds[: len(self.mean)]]

    def pooled(self, batch: Batch) -> Tensor:
        """[B, feature width], with no dropout."""
        return self.standardised(batch.features[batch.regions.first_rows], 1)

    def forward(self, batch: Batch) -> Tensor:
        kinds = batch.regions.is_first.long() if self.has_pooled else 0
        return self.dropout(self.standardised(batch.features, kinds))


class States(Frozen):
    """Stands where a table of word vectors would: [..., state width] in, and the same out."""

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, 1, sizes.state_width)

    def rows_of(self, batch: Batch) -> list[Tensor]:
        return [batch.tokens[batch.words.mask]]

    def forward(self, states: Tensor) -> Tensor:
        return self.dropout(self.standardised(states))


def word_vectors(settings: ModelSettings, sizes: Sizes) -> nn.Module:
    """From a batch's tokens to [B, L, sizes.token_width]."""
    if sizes.state_width:
        return States(settings, sizes)
    return nn.Embedding(sizes.words, sizes.word_width)
