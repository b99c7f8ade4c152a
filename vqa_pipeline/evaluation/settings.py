"""The `evaluate` section."""

from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeInt

from vqa_pipeline.errors import InputError
from vqa_pipeline.params import Precision, Settings


class EvaluateSettings(Settings):
    section = "evaluate"

    split: Literal["val", "test"] | None
    rule: Literal[2021, 2016]
    result_key: Literal["question_id", "image"]
    precision: Precision
    seed: NonNegativeInt

    def require_held_out(self, trained_splits: Sequence[str]) -> None:
        if "extra_val" in trained_splits and "val" not in trained_splits:
            raise InputError(
                "train.splits includes extra_val, whose pictures are val's; drop it, or add val"
            )
        if self.split in trained_splits:
            raise InputError(
                f"evaluate.split is {self.split}, which train.splits includes, so its score would "
                "mean nothing. Set evaluate.split to null to write only the test result file"
            )
