"""The `train` section. A default is what a params.yaml without that key means."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import Precision, Rate, Settings, Split

Part = Literal["embedding", "lstm", "regions", "encoder", "decoder", "pooling", "classifier"]
Beta = Annotated[float, Field(ge=0, lt=1)]


class Optimisation(Settings):
    epochs: PositiveInt
    batch_size: PositiveInt
    optimiser: str
    betas: Annotated[list[Beta], Field(min_length=2, max_length=2)] = Field([0.9, 0.98])
    clip: PositiveFloat | None = None  # the longest gradient of the mean loss
    weight_decay: NonNegativeFloat = 0.0  # L2, beside the mean loss
    learning_rate: PositiveFloat
    decay: Annotated[float, Field(gt=0, le=1)]
    precision: Precision
    seed: Annotated[int, Field(ge=0, lt=2**63)]

    def rate_in(self, epoch: int, share_done: float = 0.5) -> float:
        """Epochs count from 1."""
        return self.learning_rate * self.decay ** (epoch - 1)


class TrainSettings(Optimisation):
    section = "train"

    splits: Annotated[list[Split], Field(min_length=1)]
    init_from: str | None
    freeze: list[Part]
    loss: Literal["sigmoid", "softmax"] = "sigmoid"
    optimiser: Literal["adam", "adamax"] = "adam"
    warmup_epochs: NonNegativeInt
    decay_after: list[PositiveInt]
    schedule: Literal["steps", "cosine"] = "steps"
    label_smoothing: Rate = 0.0
    patience: PositiveInt | None = None

    def initial_model(self) -> Input | None:
        return Input("train.init_from", self.init_from) if self.init_from else None

    def rate_in(self, epoch: int, share_done: float = 0.5) -> float:
        """MCAN's stepped schedule, or a straight climb and then half a cosine down to 0."""
        if self.schedule == "cosine":
            since_peak = epoch - 1 + share_done - self.warmup_epochs
            if since_peak < 0:
                return self.learning_rate * (1 + since_peak / self.warmup_epochs)
            angle = math.pi * since_peak / (self.epochs - self.warmup_epochs)
            return self.learning_rate * (1 + math.cos(angle)) / 2
        warm_up = min(1, epoch / (self.warmup_epochs + 1))
        decays = sum(epoch > last for last in self.decay_after)
        return self.learning_rate * warm_up * self.decay**decays
