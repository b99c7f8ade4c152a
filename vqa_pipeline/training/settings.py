"""The `train` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from vqa_pipeline.inputs import Input
from vqa_pipeline.params import Precision, Settings, Split

Part = Literal["embedding", "lstm", "regions", "encoder", "decoder", "pooling", "classifier"]


class TrainSettings(Settings):
    section = "train"

    splits: Annotated[list[Split], Field(min_length=1)]
    init_from: str | None
    freeze: list[Part]
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    warmup_epochs: NonNegativeInt
    decay_after: list[PositiveInt]
    decay: Annotated[float, Field(gt=0, le=1)]
    precision: Precision
    seed: Annotated[int, Field(ge=0, lt=2**63)]

    def start(self) -> Input | None:
        return Input("train.init_from", self.init_from) if self.init_from else None

    def rate_in(self, epoch: int) -> float:
        """MCAN's stepped schedule. Epochs count from 1."""
        warm_up = min(1, epoch / (self.warmup_epochs + 1))
        decays = sum(epoch > last for last in self.decay_after)
        return self.learning_rate * warm_up * self.decay**decays
