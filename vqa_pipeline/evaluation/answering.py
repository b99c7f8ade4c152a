"""A model's answers to the questions of a table."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from vqa_pipeline.console import InputError, progress
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.text.normalise import normalise
from vqa_pipeline.training.batches import Examples, has_features, load_batches
from vqa_pipeline.training.card import Card

BATCH_SIZE = {"cpu": 128, "cuda": 1024}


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
        if card.model["box_geometry"]:
            require_boxes(self.examples)

    @torch.no_grad()
    def __call__(
        self, network: nn.Module, title: str, examples: Examples | None = None
    ) -> list[str]:
        examples = self.examples if examples is None else examples
        network.to(self.hardware.device).eval()
        # Pictures with like numbers of regions share a batch, so attention has little padding.
        by_regions = np.argsort(examples.store.region_counts[examples.pictures], kind="stable")
        size = BATCH_SIZE[self.hardware.device.type]
        order = [by_regions[start : start + size] for start in range(0, len(examples), size)]
        batches = progress(
            load_batches(examples, order, self.hardware), title, "batches", len(order)
        )
        choose = self._best_choices() if any(self.choices) else self._best_answers
        answers = np.full(self.questions, self.card.commonest_answer, object)
        with self.hardware.autocast():
            for (batch, _), questions in zip(batches, order, strict=True):
                answers[self.seen[questions]] = choose(network(batch), questions)
        return answers.tolist()

    def _best_answers(self, logits: Tensor, questions: np.ndarray) -> list[str]:
        return [self.card.answers[index] for index in logits.argmax(-1).tolist()]

    def _best_choices(self) -> Callable[[Tensor, np.ndarray], list[str]]:
        known = {answer: index for index, answer in enumerate(self.card.answers)}
        texts = {choice for choices in self.choices for choice in choices or self.card.answers}
        ids = {text: known.get(normalise(text), -1) for text in texts}

        def choose(logits: Tensor, questions: np.ndarray) -> list[str]:
            # A last column stands for the candidates that the model has no answer for.
            scores = np.pad(logits.float().cpu().numpy(), ((0, 0), (0, 1)), constant_values=-np.inf)
            candidates = (self.choices[question] or self.card.answers for question in questions)
            return [
                choices[row[[ids[choice] for choice in choices]].argmax()]
                for row, choices in zip(scores, candidates, strict=True)
            ]

        return choose


def require_boxes(examples: Examples) -> None:
    if len(examples) and not examples.store.at(examples.pictures[0]).width:
        raise InputError("model.box_geometry is true, but the imported features have no boxes")
