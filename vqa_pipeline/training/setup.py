"""From the earlier stages' outputs to a model as training starts, and what it learns from."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
import torch

from vqa_pipeline.batching.descriptions import given_descriptions, texts_to_read
from vqa_pipeline.batching.loader import Examples, Targets
from vqa_pipeline.batching.texts import list_description_words
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.controls import join_fingerprints
from vqa_pipeline.evaluation.scores import is_all_trained_on
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.classifier import (
    Classifier,
    fingerprints,
    require_boxes,
    workspace_tokens,
)
from vqa_pipeline.inference.manifest import ModelManifest
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.checksums import read_checked
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.near_copies import workspace_appearances
from vqa_pipeline.io.parquet import answered, has_answers, read_side_by_side, read_table
from vqa_pipeline.io.paths import TRAINED_ON_FILE
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.settings import ModelSettings, Sizes
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.runtime.distributed import Rank
from vqa_pipeline.text.answers import count_answers, is_literal
from vqa_pipeline.training.finetune import Vocabularies, freeze, transfer_network, transfer_settings
from vqa_pipeline.training.frozen_parts import answer_embeddings, fit_statistics, named_encoders
from vqa_pipeline.training.settings import TrainSettings

QUESTION_TABLES = (
    Path("data/tables/questions.parquet"),
    Path("data/encoded_questions.parquet"),
    Path("data/tables/answers.parquet"),
    Path("data/answers/targets.parquet"),
)
WORDS, VECTORS = Path("data/vocab/words.parquet"), Path("data/vocab/vectors.safetensors")
ANSWERS, FEATURES = Path("data/answers/vocabulary.parquet"), Path("data/features")
CAPTIONER = Path("data/descriptions/captions/captioner")


def set_up(
    model: ModelSettings, settings: TrainSettings, hardware: Hardware
) -> tuple[SavedModel, Examples, Targets, Callable[[], float] | None]:
    """The model, its examples and their targets, and its score on val if there is one."""
    table, store = read_side_by_side(*QUESTION_TABLES), FeatureStore(FEATURES)
    vocabulary, answers = read_table(WORDS), read_table(ANSWERS)["answer"].to_pylist()
    words, saved, tokens = vocabulary["word"].to_pylist(), None, workspace_tokens()
    vectors = safetensors.torch.load(read_checked(VECTORS))["vectors"]
    rows, skipped = training_rows(table, settings, store)
    examples = Examples.of(rows, store)
    trained_on = fingerprints(examples, words, workspace_appearances())

    if initial := settings.initial_model():
        saved = SavedModel.load(initial.path(), model.name)
        saved.require_extractor_of(store)
        model, encoder, asking = (
            transfer_settings(saved, model),
            saved.encoder,
            saved.question_encoder,
        )
        trained_on = join_fingerprints(saved.trained_on, trained_on)
    else:
        encoder, asking = named_encoders(model, tokens)
    tokens = tokens if asking and asking.model.asks_pictures else None
    if asking:
        asking.require_readable(rows["question"].to_pylist())
    if model.description_source == "captions":
        trained_on = join_fingerprints(trained_on, read_table(CAPTIONER / TRAINED_ON_FILE))
    require_boxes(model, examples)
    texts = texts_to_read(model, rows, store, given_descriptions(model))
    described = list_description_words(texts) if texts and not encoder else []
    embeddings = answer_embeddings(model, answers, store, initial.path() if initial else None)
    vocabularies = Vocabularies(words, vectors, answers, described, embeddings)
    code = CustomCode.named(model.name) if model.is_custom else None

    torch.manual_seed(settings.seed)
    if saved:
        network = transfer_network(saved, model, vocabularies)
    else:
        sizes = Sizes(0, 0, store.manifest.feature_width, 0, has_pooled=store.manifest.has_pooled)
        sizes = replace(sizes, text_width=encoder.width) if encoder else sizes
        sizes = replace(sizes, state_width=asking.width) if asking else sizes
        network = build_network(
            model, vocabularies.resized(sizes), vectors, code.load() if code else None
        )
    if embeddings is not None:
        network.get_submodule("meanings").know(embeddings)  # type: ignore[operator]
    freeze(network, settings.freeze)

    manifest = ModelManifest(
        model=network.settings.as_read(),
        sizes=network.sizes,
        tokeniser=vocabulary.schema.metadata[b"tokeniser"].decode(),
        max_tokens=examples.token_ids.shape[1],
        extractor=store.manifest.extractor,
        feature_precision=store.manifest.precision,
        text_encoder=encoder.model.identity if encoder else None,
        question_encoder=asking.model.identity if asking else None,
        image_tokens=tokens.manifest.extractor if tokens else None,
        token_precision=tokens.manifest.precision if tokens else None,
        train=settings.model_dump() | {"init_from": saved and saved.manifest.weights_sha256},
        knows_its_training=not saved or saved.manifest.knows_its_training,
        skipped_questions=skipped,
        commonest_answer=count_answers(rows, is_literal(table)).most_common(1)[0][0],
        provenance=provenance(hardware),
        words=words,
        answers=answers,
        description_words=described,
        code=code.sources() if code else {},
    )
    fitted = SavedModel(manifest, network, trained_on, encoder, asking)
    if texts:
        examples = replace(examples, texts=fitted.reader.read(texts, keep=True))
    examples = replace(examples, states=fitted.states(rows, fitted.tokens_for(rows, tokens), True))
    if not saved:
        fit_statistics(network, examples)
    validate = validator(fitted, table, store, settings, hardware)
    return fitted, examples, Targets.of(rows, len(answers)), validate


def validator(
    model: SavedModel,
    table: pa.Table,
    store: FeatureStore,
    settings: TrainSettings,
    hardware: Hardware,
) -> Callable[[], float] | None:
    if "val" in settings.splits or not has_answers(table, "val"):
        return None
    val, described = answered(table, ["val"], "dataset"), given_descriptions(model.network.settings)
    scorer = Scorer(val, literal=is_literal(table))
    val = val.select(["split", "image_id", "question", "choices", "token_ids"])
    answerer = Classifier(model, hardware, described, settings.precision, workspace_tokens())
    if is_all_trained_on(answerer.caveats(val, store, workspace_appearances()), len(val)):
        print("Every question of val is also trained on, so there is no validation")
        return None
    return lambda: scorer.overall(answerer.best(val, store))


def training_rows(
    table: pa.Table, settings: TrainSettings, store: FeatureStore
) -> tuple[pa.Table, int]:
    """The rows to train on, and how many were left out because their picture was skipped."""
    rows = answered(table, settings.splits, "train.splits").drop_columns("answers")
    # As in MCAN and BAN, an extra question is used only if the model can give its answer.
    is_extra = pc.field("split").isin(["extra", "extra_val"])
    rows = rows.filter(~is_extra | (pc.list_value_length(pc.field("answer_ids")) > 0))
    usable = rows.filter(store.has_pictures_of(rows))
    if not len(usable):
        raise InputError("train.splits leaves no question with a picture and an answer to learn")
    return usable, len(rows) - len(usable)


def provenance(hardware: Hardware) -> dict[str, Any]:
    inputs = (*QUESTION_TABLES, WORDS, VECTORS, ANSWERS, FEATURES / "index.parquet")
    return {
        "versions": {name: version(name) for name in ("vqa-pipeline", "torch", "numpy")},
        "device": hardware.device.type,
        "precision": hardware.precision,
        "processes": Rank.current().count,
        "inputs_sha256": {str(path): hash_file(path) for path in inputs},
    }
