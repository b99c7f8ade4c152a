"""Generated questions, answers and features with the sizes of VQA v2 and the paper."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from benchmarks.plain_baselines import Padded
from vqa_pipeline.batching.loader import Examples, Targets
from vqa_pipeline.features.cache import FeatureCache
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions, encode_record
from vqa_pipeline.models.settings import ModelSettings, Sizes
from vqa_pipeline.params import read_yaml

PROJECT = Path(__file__).resolve().parents[1]
SIZES = Sizes(words=20_572, word_width=300, feature_width=2048, answers=3129)
BATCH_SIZE, MAX_TOKENS, MAX_REGIONS = 64, 14, 100

# The percentage of questions with 1 to 14 tokens, counted in 60,000 of VQA v2's training questions.
QUESTION_LENGTHS = (0.0, 0.0, 3.1, 11.4, 25.9, 20.2, 18.9, 9.9, 4.9, 2.7, 1.3, 0.7, 0.4, 0.5)


def base_params() -> dict[str, Any]:
    return read_yaml(PROJECT / "presets" / "base.yaml")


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
        lengths = _lengths(random, questions)
        token_ids = random.integers(2, SIZES.words, (questions, MAX_TOKENS))
        token_ids[np.arange(MAX_TOKENS) >= lengths[:, None]] = 0
        targets = torch.zeros(questions, SIZES.answers)
        targets[range(questions), random.integers(SIZES.answers, size=questions)] = 1
        return cls(token_ids, [generate_regions(random) for _ in range(questions)], targets)

    def padded(self, questions: np.ndarray | slice = slice(None), snugly: bool = False) -> Padded:
        """The plain models' input, padded to 100 regions as in MCAN, or to the batch's most."""
        pictures = [self.pictures[number] for number in np.arange(len(self.pictures))[questions]]
        counts = np.array([len(picture.features) for picture in pictures])
        is_region = np.arange(counts.max() if snugly else MAX_REGIONS) < counts[:, None]
        features = np.zeros((*is_region.shape, pictures[0].features.shape[1]), "f4")
        boxes = np.zeros((*is_region.shape, 4), "f4")
        features[is_region] = np.concatenate([picture.features for picture in pictures])
        boxes[is_region] = np.concatenate([p.boxes / (2 * (p.width, p.height)) for p in pictures])
        return Padded(
            *map(torch.from_numpy, (self.token_ids[questions], features, boxes, is_region))
        )

    @contextmanager
    def stored(self) -> Iterator[tuple[Examples, Targets]]:
        """As training meets it, with the features in a store."""
        best = self.targets.argmax(1, keepdim=True).tolist()
        targets = Targets(pa.array(best), pa.array([[1.0]] * len(best)), SIZES.answers)
        with stored_pictures(self.pictures) as store:
            yield Examples(store, np.arange(len(store)), self.token_ids), targets


@contextmanager
def stored_pictures(pictures: list[Regions]) -> Iterator[FeatureStore]:
    with tempfile.TemporaryDirectory() as scratch:
        cache, keys = FeatureCache(Path(scratch, "cache")), list(map(str, range(len(pictures))))
        for key, picture in zip(keys, pictures, strict=True):
            cache.add(key, encode_record(picture))
        cache.flush(keys)
        extractor = ExtractorId("files", 1, None, {})
        cache.write_store(Path(scratch, "store"), {key: key for key in keys}, extractor)
        yield FeatureStore(Path(scratch, "store"))


def generate_regions(random: np.random.Generator) -> Regions:
    """10 to 100 regions, 32 on average, with the sparse positive values of a ReLU's output."""
    count = int(np.clip(round(random.gamma(5, 6.4)), 10, MAX_REGIONS))
    features = random.standard_normal((count, SIZES.feature_width), np.float32).clip(min=0)
    boxes = np.sort(random.uniform(0, 480, (count, 2, 2)), axis=1).reshape(count, 4)
    return Regions(features.astype(np.float16), boxes.astype(np.float32), 640, 480)


def generate_text(
    seed: int, count: int, pictures: range = range(1)
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The records of a question file and an annotation file, in VQA v2's layout.

    Words and answers follow Zipf's law, with about as many distinct ones as VQA v2 has.
    """
    random = np.random.default_rng(seed)
    words = random.zipf(1.52, (count, MAX_TOKENS)).clip(max=10**7).tolist()
    main = random.zipf(1.3, (count, 1))
    answers = np.where(random.random((count, 10)) < 0.7, main, random.zipf(1.25, (count, 10)))
    questions, annotations = [], []
    for number, (length, given) in enumerate(
        zip(_lengths(random, count), answers.tolist(), strict=True)
    ):
        ids = {"question_id": number, "image_id": pictures[number * len(pictures) // count]}
        question = " ".join(f"w{word}" for word in words[number][:length]).capitalize() + "?"
        questions.append(ids | {"question": question})
        people = [
            {"answer": f"a{answer}", "answer_confidence": "yes", "answer_id": person}
            for person, answer in enumerate(given, start=1)
        ]
        kinds = {"question_type": "what", "answer_type": "other"}
        annotations.append(
            ids | kinds | {"multiple_choice_answer": f"a{main[number, 0]}", "answers": people}
        )
    return questions, annotations


def write_glove(path: Path, words: int) -> None:
    vectors = np.random.default_rng(0).normal(0, 0.4, (1000, SIZES.word_width))
    lines = [" ".join(f"{value:.5f}" for value in vector) for vector in vectors]
    with path.open("w") as file:
        file.writelines(f"w{word} {lines[word % len(lines)]}\n" for word in range(words))


def _lengths(random: np.random.Generator, questions: int) -> np.ndarray:
    shares = np.array(QUESTION_LENGTHS) / sum(QUESTION_LENGTHS)
    return 1 + random.choice(MAX_TOKENS, questions, p=shares)
