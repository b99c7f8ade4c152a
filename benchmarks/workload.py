"""Generated batches with the sizes of VQA v2 and the paper."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqa_pipeline.features.record import Regions
from vqa_pipeline.models.settings import ModelSettings, Sizes
from vqa_pipeline.params import read_yaml

SIZES = Sizes(words=20_572, word_width=300, feature_width=2048, answers=3129)
BATCH_SIZE, MAX_TOKENS, MAX_REGIONS = 64, 14, 100

# The percentage of questions with 1 to 14 tokens, counted in 60,000 of VQA v2's training questions.
QUESTION_LENGTHS = (0.0, 0.0, 3.1, 11.4, 25.9, 20.2, 18.9, 9.9, 4.9, 2.7, 1.3, 0.7, 0.4, 0.5)


def base_params() -> dict[str, Any]:
    return read_yaml(Path(__file__).parents[1] / "presets" / "base.yaml")


def paper_settings(**changes: object) -> ModelSettings:
    return ModelSettings.read(base_params()).model_copy(update=changes)


@dataclass(frozen=True)
class Workload:
    token_ids: np.ndarray  # [B, 14]
    pictures: list[Regions]
    targets: Tensor  # [B, answers]

    @classmethod
    def generate(cls, seed: int, questions: int = BATCH_SIZE) -> "Workload":
        random = np.random.default_rng(seed)
        shares = np.array(QUESTION_LENGTHS) / sum(QUESTION_LENGTHS)
        lengths = 1 + random.choice(MAX_TOKENS, questions, p=shares)
        token_ids = random.integers(2, SIZES.words, (questions, MAX_TOKENS))
        token_ids[np.arange(MAX_TOKENS) >= lengths[:, None]] = 0
        targets = torch.zeros(questions, SIZES.answers)
        targets[range(questions), random.integers(SIZES.answers, size=questions)] = 1
        return cls(token_ids, [generate_regions(random) for _ in range(questions)], targets)

    def padded(self) -> tuple[Tensor, Tensor, Tensor]:
        """The plain model's input, padded to 100 regions as MCAN pads it."""
        counts = [len(picture.features) for picture in self.pictures]
        features = np.zeros((len(counts), MAX_REGIONS, self.pictures[0].features.shape[1]), "f4")
        for row, picture in zip(features, self.pictures, strict=True):
            row[: len(picture.features)] = picture.features
        return torch.from_numpy(self.token_ids), torch.from_numpy(features), torch.tensor(counts)


def generate_regions(random: np.random.Generator) -> Regions:
    """10 to 100 regions, 32 on average, with the sparse positive values of a ReLU's output."""
    count = int(np.clip(round(random.gamma(5, 6.4)), 10, MAX_REGIONS))
    features = random.standard_normal((count, SIZES.feature_width), np.float32).clip(min=0)
    boxes = np.sort(random.uniform(0, 480, (count, 2, 2)), axis=1).reshape(count, 4)
    return Regions(features.astype(np.float16), boxes.astype(np.float32), 640, 480)
