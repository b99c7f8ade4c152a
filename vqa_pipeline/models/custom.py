"""A user's own torch module, which is given plain padded tensors. See docs/models.md."""

import inspect

import torch
from torch import Tensor, nn

from vqa_pipeline.errors import InputError
from vqa_pipeline.models.nn.kernels import available_lstm_kernel
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.nn.packing import Batch
from vqa_pipeline.models.settings import ModelSettings, Sizes


class CustomModel(Network):
    has_static_shapes = False  # for all we know

    def __init__(
        self, settings: ModelSettings, sizes: Sizes, kind: type[nn.Module], vectors: Tensor
    ) -> None:
        super().__init__(settings, sizes)
        # Saved too, since the module may keep them anywhere and must get them again when loaded.
        self.register_buffer("vectors", vectors.clone())
        given, options = (vectors, sizes.feature_width, sizes.answers), settings.options or {}
        try:
            inspect.signature(kind).bind(*given, **options)
        except TypeError as error:
            raise InputError(
                f"{settings.name} must take (vectors, feature_width, answers), and then "
                f"model.options by name: {error}"
            ) from None
        self.module = kind(*given, **options)
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            raise InputError(f"{settings.name} has a lazy layer; give that its number of inputs")

    def forward(self, batch: Batch) -> Tensor:
        is_region = batch.regions.mask
        features, boxes = (
            batch.regions.as_one(rows.float())
            * is_region[..., None]  # autocast cannot join float16
            for rows in (batch.features, batch.boxes)
        )
        with available_lstm_kernel():
            logits = self.module(batch.tokens, batch.words.mask, features, boxes, is_region)
        expected = [len(is_region), self.sizes.answers]
        found = list(logits.shape) if torch.is_tensor(logits) else f"a {type(logits).__name__}"
        if found != expected:
            raise InputError(f"{self.settings.name} must return logits {expected}, not {found}")
        return logits
