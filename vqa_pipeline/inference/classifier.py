"""A model's answers to the questions of a table."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from vqa_pipeline.batching.loader import Examples, load_batches
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.progress import progress
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.runtime.device import AdaptiveBatchSize, Hardware, release_free_memory
from vqa_pipeline.runtime.distributed import Rank, from_every_rank
from vqa_pipeline.text.normalise import normalise

BATCH_SIZE = {"cpu": 64, "cuda": 1024}
MOST_WORK_IN_FLOAT32 = 1e11  # questions times weights: about 20 s on two CPU cores


class Answerer:
    """Answers a table's encoded questions, with the best candidate where they list some.

    A question whose picture was skipped gets the commonest answer, so that scores keep their
    denominator and result files stay whole.
    """

    def __init__(
        self,
        model: SavedModel,
        table: pa.Table,
        store: FeatureStore,
        hardware: Hardware,
        descriptions: Mapping[str, str],
    ) -> None:
        self.manifest, self.network = model.manifest, hardware.place(model.network)
        self.hardware, self.questions = hardware, len(table)
        self.seen = np.flatnonzero(store.has_pictures_of(table))
        table = table.take(self.seen)
        self.examples = Examples.of(table, store, model.texts_of(table, store, descriptions))
        self.choices = table["choices"].to_pylist()
        self.chunks = AdaptiveBatchSize(BATCH_SIZE[hardware.device.type])
        require_boxes(self.network.settings, self.examples)

    def __call__(self, title: str, shuffle: int | None = None) -> list[str]:
        """With a seed to `shuffle` by, each question gets another one's picture."""
        examples = self.examples = self.examples.resident_if_possible(self.hardware)
        examples = examples if shuffle is None else examples.with_wrong_pictures(shuffle)
        rank = Rank.current()
        own = examples.by_regions(np.arange(len(examples)))[rank.index :: rank.count]
        self.network.eval()
        release_free_memory()
        # The largest first, so that each batch fits the memory that the last one freed.
        chosen = self.chunks.run(partial(self._answer, examples, own[::-1], title))
        answers = np.full(self.questions, self.manifest.commonest_answer, object)
        for questions, theirs in from_every_rank(chosen):
            answers[self.seen[questions]] = theirs
        return answers.tolist()

    @torch.no_grad()
    def _answer(
        self, examples: Examples, questions: np.ndarray, title: str, size: int
    ) -> tuple[np.ndarray, list[str]]:
        order = [questions[start : start + size][::-1] for start in range(0, len(questions), size)]
        batches = progress(
            load_batches(examples, order, self.hardware), title, "batches", len(order)
        )
        with self.hardware.autocast():
            logits = (self.network(batch) for batch, _ in batches)
            if any(self.choices):
                answers = list(chain.from_iterable(map(self._best_choices, logits, order)))
            else:
                best = [scores.argmax(-1) for scores in logits]  # read last: a GPU need not wait
                answers = [self.manifest.answers[index] for some in best for index in some.tolist()]
        return np.concatenate([questions[:0], *order]), answers

    def _best_choices(self, logits: Tensor, questions: np.ndarray) -> list[str]:
        # A last column stands for the candidates that the model has no answer for.
        scores = np.pad(logits.float().cpu().numpy(), ((0, 0), (0, 1)), constant_values=-np.inf)
        candidates = (self.choices[question] or self.manifest.answers for question in questions)
        return [
            choices[row[[self._choice_ids[choice] for choice in choices]].argmax()]
            for row, choices in zip(scores, candidates, strict=True)
        ]

    @cached_property
    def _choice_ids(self) -> dict[str, int]:
        known = {answer: index for index, answer in enumerate(self.manifest.answers)}
        texts = {choice for choices in self.choices for choice in choices or self.manifest.answers}
        return {text: known.get(normalise(text), -1) for text in texts}


def for_answering(
    hardware: Hardware, precision: str, network: nn.Module, questions: int
) -> Hardware:
    """bfloat16 can swap two answers that nearly tie, so `auto` takes it only to save time."""
    work = questions * sum(parameter.numel() for parameter in network.parameters())
    is_exact = precision == "auto" and work < MOST_WORK_IN_FLOAT32
    return replace(hardware, dtype=torch.float32) if is_exact else hardware


def require_boxes(settings: ModelSettings, examples: Examples) -> None:
    reason = settings.need_for_boxes
    if reason and len(examples) and not examples.store.at(examples.pictures[0]).width:
        raise InputError(f"{reason}, but the imported features have no boxes")
