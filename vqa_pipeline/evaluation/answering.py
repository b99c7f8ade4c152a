"""A model's answers to the questions of a table."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from vqa_pipeline.console import InputError, progress
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.hardware import Chunks, Hardware, release_free_memory
from vqa_pipeline.ranks import Rank
from vqa_pipeline.text.normalise import normalise
from vqa_pipeline.training.batches import Examples, has_features, load_batches
from vqa_pipeline.training.card import Card
from vqa_pipeline.training.together import from_every_rank

BATCH_SIZE = {"cpu": 64, "cuda": 1024}
MOST_WORK_IN_FLOAT32 = 1e11  # questions times weights: about 20 s on two CPU cores


class Answerer:
    """Answers a table's encoded questions, with the best candidate where they list some.

    A question whose picture was skipped gets the commonest answer, so that scores keep their
    denominator and result files stay whole.
    """

    def __init__(
        self, card: Card, table: pa.Table, store: FeatureStore, hardware: Hardware
    ) -> None:
        self.card, self.hardware, self.questions = card, hardware, len(table)
        self.seen = np.flatnonzero(has_features(table, store))
        self.examples = Examples.of(table.take(self.seen), store)
        self.choices = table["choices"].take(self.seen).to_pylist()
        self.chunks = Chunks(BATCH_SIZE[hardware.device.type])
        if card.model["box_geometry"]:
            require_boxes(self.examples)

    def __call__(self, network: nn.Module, title: str, shuffle: int | None = None) -> list[str]:
        """With a seed to `shuffle` by, each question gets another one's picture."""
        examples = self.examples = self.examples.resident_if_possible(self.hardware)
        examples = examples if shuffle is None else examples.with_wrong_pictures(shuffle)
        rank = Rank.current()
        own = examples.by_regions(np.arange(len(examples)))[rank.index :: rank.count]
        network.to(self.hardware.device).eval()
        release_free_memory()
        chosen = self.chunks.run(partial(self._answer, network, examples, own, title))
        answers = np.full(self.questions, self.card.commonest_answer, object)
        for questions, theirs in from_every_rank((own, chosen)):
            answers[self.seen[questions]] = theirs
        return answers.tolist()

    @torch.no_grad()
    def _answer(
        self, network: nn.Module, examples: Examples, questions: np.ndarray, title: str, size: int
    ) -> list[str]:
        order = [questions[start : start + size] for start in range(0, len(questions), size)]
        order.reverse()  # the largest first, so that each fits the memory that the last one freed
        batches = load_batches(examples, order, self.hardware)
        with self.hardware.autocast():
            logits = (
                network(batch) for batch, _ in progress(batches, title, "batches", len(order))
            )
            if any(self.choices):
                chosen = list(map(self._best_choices, logits, order))
                return [answer for some in reversed(chosen) for answer in some]
            best = [scores.argmax(-1) for scores in logits]  # read at the end: a GPU need not wait
        return [self.card.answers[index] for some in reversed(best) for index in some.tolist()]

    def _best_choices(self, logits: Tensor, questions: np.ndarray) -> list[str]:
        # A last column stands for the candidates that the model has no answer for.
        scores = np.pad(logits.float().cpu().numpy(), ((0, 0), (0, 1)), constant_values=-np.inf)
        candidates = (self.choices[question] or self.card.answers for question in questions)
        return [
            choices[row[[self._choice_ids[choice] for choice in choices]].argmax()]
            for row, choices in zip(scores, candidates, strict=True)
        ]

    @cached_property
    def _choice_ids(self) -> dict[str, int]:
        known = {answer: index for index, answer in enumerate(self.card.answers)}
        texts = {choice for choices in self.choices for choice in choices or self.card.answers}
        return {text: known.get(normalise(text), -1) for text in texts}


def for_answering(
    hardware: Hardware, precision: str, network: nn.Module, questions: int
) -> Hardware:
    """bfloat16 can swap two answers that nearly tie, so `auto` takes it only to save time."""
    work = questions * sum(parameter.numel() for parameter in network.parameters())
    is_exact = precision == "auto" and work < MOST_WORK_IN_FLOAT32
    return replace(hardware, dtype=torch.float32) if is_exact else hardware


def require_boxes(examples: Examples) -> None:
    if len(examples) and not examples.store.at(examples.pictures[0]).width:
        raise InputError("model.box_geometry is true, but the imported features have no boxes")
