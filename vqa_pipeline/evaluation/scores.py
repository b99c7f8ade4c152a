"""A saved model's answers and scores, beside the controls that say what they are worth."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.controls import count_overlap, is_all_trained_on
from vqa_pipeline.evaluation.question_only import question_only
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.classifier import Answerer, for_answering
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.parquet import answered, has_answers, in_splits, splits_of, with_token_ids
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.text.answers import is_literal
from vqa_pipeline.text.tokens import encode


@dataclass
class Evaluation:
    summary: dict[str, Any] = field(default_factory=dict)
    by_question_type: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, pa.Table] = field(default_factory=dict)  # by split


def evaluate(
    model: SavedModel,
    table: pa.Table,
    store: FeatureStore,
    settings: EvaluateSettings,
    hardware: Hardware,
    descriptions: Mapping[str, str],
    appearances: Mapping[str, bytes],
    answer_test: bool = True,
) -> Evaluation:
    """Score `settings.split`, and answer the test split if there is one."""
    model.require_extractor_of(store)
    manifest, evaluation = model.manifest, Evaluation()

    def answer_split(split: str, rows: pa.Table) -> tuple[Answerer, list[str]]:
        token_ids = encode(
            rows["question"].to_pylist(), manifest.words, manifest.max_tokens, manifest.tokeniser
        )
        suited = for_answering(hardware, settings.precision, model.network, len(rows))
        print(f"Answering {len(rows):,} questions on {suited}")
        answerer = Answerer(model, with_token_ids(rows, token_ids), store, suited, descriptions)
        predictions = answerer(f"Answering {split}")
        asked = rows.select(["question_id", "image_id", "question"])
        evaluation.predictions[split] = asked.append_column("answer", pa.array(predictions))
        return answerer, predictions

    if settings.split:
        rows = answered(table, [settings.split], "evaluate.split")
        answerer, predictions = answer_split(settings.split, rows)
        scorer, examples = Scorer(rows, settings.rule, is_literal(table)), answerer.examples
        accuracies = scorer.each(predictions)
        evaluation.by_question_type = scorer.by("question_type", accuracies)
        evaluation.summary = summary = scorer.summarise(accuracies, settings.split)
        if len(set(examples.pictures)) > 1:
            blind = answerer("With wrong pictures", settings.seed)
            summary["shuffled_images"] = scorer.overall(blind)
        if taught := [
            s for s in manifest.train["splits"] if s != settings.split and has_answers(table, s)
        ]:
            guesses = question_only(in_splits(table, taught, ""), rows, is_literal(table))
            summary["question_only"] = scorer.overall(guesses)
        summary["prior"] = scorer.overall([manifest.commonest_answer] * len(rows))
        summary["features"] = manifest.extractor.kind
        fingerprints = examples.fingerprints(manifest.words, appearances)
        summary |= count_overlap(fingerprints, model.trained_on)
        if not manifest.knows_its_training:
            summary["training_data"] = "unknown"
        if is_all_trained_on(fingerprints, model.trained_on):
            summary["split"] += " (trained on)"
        if store.manifest.skipped:
            summary["skipped_pictures"] = len(store.manifest.skipped)
            summary["skipped_questions"] = len(rows) - len(examples)
            summary["skipped_training_questions"] = manifest.skipped_questions
    if answer_test and settings.split != "test" and "test" in splits_of(table):
        answer_split("test", in_splits(table, ["test"], "dataset"))
    return evaluation
