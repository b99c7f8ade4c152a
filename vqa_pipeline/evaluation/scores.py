"""A saved model's answers and scores, beside the controls that say what they are worth."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.answering import answer_all
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.tables import answered, in_splits, splits_of
from vqa_pipeline.text.tokens import encode
from vqa_pipeline.training.batches import Examples
from vqa_pipeline.training.saved_model import SavedModel
from vqa_pipeline.training.seen import count_overlap, fingerprint_examples


@dataclass
class Evaluation:
    summary: dict[str, Any] = field(default_factory=dict)
    by_question_type: dict[str, float] = field(default_factory=dict)
    results: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # EvalAI's, by split


def evaluate(
    model: SavedModel,
    table: pa.Table,
    store: FeatureStore,
    settings: EvaluateSettings,
    hardware: Hardware,
) -> Evaluation:
    """Score `settings.split`, and answer the test split if there is one."""
    model.require_extractor_of(store)
    card, evaluation = model.card, Evaluation()

    def answer(examples: Examples, title: str) -> list[str]:
        return answer_all(model.network, card.answers, examples, hardware, title)

    def answer_split(split: str, rows: pa.Table) -> tuple[Examples, list[str]]:
        token_ids = encode(rows["question"].to_pylist(), card.words, card.max_tokens)
        examples = Examples(store, store.rows_of(rows["image_id"].to_pylist()), token_ids)
        predictions = answer(examples, f"Answering {split}")
        pairs = zip(rows["question_id"].to_pylist(), predictions, strict=True)
        evaluation.results[split] = [{"question_id": id_, "answer": text} for id_, text in pairs]
        return examples, predictions

    if settings.split:
        rows = answered(table, [settings.split], "evaluate.split")
        examples, predictions = answer_split(settings.split, rows)
        scorer = Scorer(rows, settings.rule)
        accuracies = scorer.each(predictions)
        evaluation.by_question_type = scorer.by("question_type", accuracies)
        evaluation.summary = summary = scorer.summarise(accuracies, settings.split)
        if len(set(examples.pictures)) > 1:
            blind = answer(examples.with_wrong_pictures(settings.seed), "With wrong pictures")
            summary["shuffled_images"] = scorer.overall(blind)
        summary["prior"] = scorer.overall([card.commonest_answer] * len(rows))
        summary["features"] = card.extractor.kind
        summary |= count_overlap(fingerprint_examples(examples, card.words), model.trained_on)
    if settings.split != "test" and "test" in splits_of(table):
        answer_split("test", in_splits(table, ["test"], "dataset"))
    return evaluation
