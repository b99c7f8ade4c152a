"""From files to training batches: the feature store against a compressed .npz for each picture."""

import tempfile
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.utils.data import default_collate

from benchmarks import plain_text
from benchmarks.timing import Row, compare
from benchmarks.workload import BATCH_SIZE, MAX_REGIONS, Workload, generate_text
from vqa_pipeline.batching.loader import load_batches
from vqa_pipeline.runtime.device import choose_hardware

BATCHES = 10


def load(rounds: int, precision: str) -> Row:
    hardware, count = choose_hardware(precision), BATCHES * BATCH_SIZE
    work, (questions, annotations) = Workload.generate(2, count), generate_text(2, count)
    words, answers = plain_text.list_words(questions), plain_text.list_answers(annotations, 1)
    orders = [np.random.default_rng(n).permutation(count) for n in range(rounds + 1)]

    # Both sides read from the system's file cache, in one process. Ours is not made resident.
    with work.stored() as (examples, targets), tempfile.TemporaryDirectory() as scratch:
        for number, picture in enumerate(work.pictures):
            features = picture.features.astype(np.float32).T
            np.savez_compressed(Path(scratch, f"{number}.npz"), x=features, bbox=picture.boxes)

        def sample(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            features = np.load(Path(scratch, f"{number}.npz"))["x"].T
            return (
                np.pad(features, ((0, MAX_REGIONS - len(features)), (0, 0))),
                plain_text.encode(questions[number], words),
                plain_text.score(annotations[number], answers),
            )

        def baseline(n: int) -> None:
            for some in orders[n].reshape(BATCHES, -1):
                batch: list[Tensor] = default_collate([sample(number) for number in some])
                for tensor in batch:
                    tensor.to(hardware.device)

        def ours(n: int) -> None:
            order = examples.by_regions(orders[n].reshape(BATCHES, -1))
            for _ in load_batches(examples, list(order), hardware, targets):
                pass

        return compare("load", ours, baseline, rounds, f"s/{BATCHES} batches", hardware)
