"""Train the answering model, and write its folder and its curves."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
import torch

from vqa_pipeline.batching.descriptions import given_descriptions
from vqa_pipeline.batching.loader import Examples, Targets
from vqa_pipeline.batching.text_encoder import TextEncoder
from vqa_pipeline.batching.texts import list_description_words
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.controls import is_all_trained_on, join_fingerprints
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.classifier import Answerer, for_answering, require_boxes
from vqa_pipeline.inference.manifest import (
    CAPTIONER_FOLDER,
    DETECTOR_FOLDER,
    TRAINED_ON_FILE,
    ModelManifest,
    manifest_of,
)
from vqa_pipeline.inference.saved_model import SavedModel, raw_texts
from vqa_pipeline.io.checksums import read_checked
from vqa_pipeline.io.files import replacing
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.near_copies import workspace_appearances
from vqa_pipeline.io.parquet import answered, has_answers, read_side_by_side, read_table
from vqa_pipeline.io.resources import check_stamp
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.runner import checkpoint_folder, run_stage
from vqa_pipeline.pipeline.sources import model_inputs
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import Hardware, choose_hardware
from vqa_pipeline.runtime.distributed import Rank, launch, process_group, wants_launching
from vqa_pipeline.text.answers import count_answers, is_literal
from vqa_pipeline.training.finetune import Vocabularies, freeze, transfer_network, transfer_settings
from vqa_pipeline.training.loop import train
from vqa_pipeline.training.settings import TrainSettings

QUESTION_TABLES = (
    Path("data/tables/questions.parquet"),
    Path("data/encoded_questions.parquet"),
    Path("data/tables/answers.parquet"),
    Path("data/answers/targets.parquet"),
)
WORDS, VECTORS = Path("data/vocab/words.parquet"), Path("data/vocab/vectors.safetensors")
ANSWERS, FEATURES = Path("data/answers/vocabulary.parquet"), Path("data/features")

Validator = Callable[[], float]


def main() -> None:
    if wants_launching():
        launch(f"{__package__}.train")
        return
    model, settings = ModelSettings.read(), TrainSettings.read()
    hardware = choose_hardware(settings.precision)
    machine = (hardware.device.type, hardware.precision, torch.__version__)
    with checkpoint_folder("train", *machine) as folder, process_group(hardware):
        fitted, examples, targets, validate = set_up(model, settings, hardware)
        pa.default_memory_pool().release_unused()  # the tables are no longer needed
        network, ranks = fitted.network, Rank.current().count
        weights = sum(tensor.numel() for tensor in network.parameters() if tensor.requires_grad)
        place = f"{hardware}, in each of {ranks} processes" if ranks > 1 else hardware
        print(f"Training {weights:,} weights on {len(examples):,} questions, on {place}")
        curve = train(network, examples, targets, settings, hardware, validate, Checkpoint(folder))
        if Rank.current().index:
            return
        fitted.save(Path("data/model"), companions(network.settings, examples.store))
        with replacing(Path("metrics/training.csv")) as partial:
            columns = ["epoch", "learning_rate", "loss", "val_accuracy"]
            pd.DataFrame(curve, columns=columns).to_csv(partial, index=False)


def set_up(
    model: ModelSettings, settings: TrainSettings, hardware: Hardware
) -> tuple[SavedModel, Examples, Targets, Validator | None]:
    """The model as training starts, what it learns from, and its score on val if there is one."""
    table, store = read_side_by_side(*QUESTION_TABLES), FeatureStore(FEATURES)
    vocabulary, answers = read_table(WORDS), read_table(ANSWERS)["answer"].to_pylist()
    words, literal = vocabulary["word"].to_pylist(), is_literal(table)
    vectors = safetensors.torch.load(read_checked(VECTORS))["vectors"]
    rows, skipped = training_rows(table, settings, store)
    examples = Examples.of(rows, store)
    appearances = workspace_appearances()
    trained_on = examples.fingerprints(words, appearances)

    named, saved = model, saved_start(settings, model, store)
    if saved:
        model = transfer_settings(saved, model)
        trained_on = join_fingerprints(saved.trained_on, trained_on)
    if captioner := companions(model, store).get(CAPTIONER_FOLDER):
        trained_on = join_fingerprints(trained_on, read_table(captioner / TRAINED_ON_FILE))
    require_boxes(model, examples)
    descriptions = given_descriptions(model)
    texts = raw_texts(model, rows, store, descriptions)
    encoder = saved.encoder if saved else pretrained_encoder(model)
    described = list_description_words(texts) if texts and not encoder else []
    vocabularies = Vocabularies(words, vectors, answers, described)
    code = CustomCode.named(model.name) if model.is_custom else None
    sources = {name: path.read_bytes() for name, path in code.files().items()} if code else {}

    torch.manual_seed(settings.seed)
    if saved:
        network = transfer_network(saved, model, vocabularies)
    else:
        sizes = vocabularies.sizes(store.manifest.feature_width, encoder.width if encoder else 0)
        network = build_network(model, sizes, vectors, code.load() if code else None)
    check_stamp("model", model_inputs(named))
    freeze(network, settings.freeze)

    manifest = ModelManifest(
        model=network.settings.as_read(),
        sizes=network.sizes,
        tokeniser=vocabulary.schema.metadata[b"tokeniser"].decode(),
        max_tokens=examples.token_ids.shape[1],
        extractor=store.manifest.extractor,
        feature_precision=store.manifest.precision,
        text_encoder=encoder.identity if encoder else None,
        train=settings.model_dump() | {"init_from": saved and saved.manifest.weights_sha256},
        knows_its_training=not saved or saved.manifest.knows_its_training,
        skipped_questions=skipped,
        commonest_answer=count_answers(rows, literal).most_common(1)[0][0],
        provenance=provenance(hardware),
        words=words,
        answers=answers,
        description_words=described,
    )
    fitted = SavedModel(manifest, network, trained_on, encoder, sources)
    if texts:
        examples = replace(examples, texts=fitted.reader.read(texts, keep=True))
    validate = None
    if "val" not in settings.splits and has_answers(table, "val"):
        val = answered(table, ["val"], "dataset")
        hardware = for_answering(hardware, settings.precision, network, len(val))
        answerer = Answerer(fitted, val, store, hardware, descriptions)
        if is_all_trained_on(answerer.examples.fingerprints(words, appearances), trained_on):
            print("Every question of val is also trained on, so there is no validation")
        else:
            validate = validator(answerer, Scorer(val, literal=literal))
    return fitted, examples, Targets.of(rows, len(answers)), validate


def saved_start(
    settings: TrainSettings, model: ModelSettings, store: FeatureStore
) -> SavedModel | None:
    if not (start := settings.initial_model()):
        return None
    saved = SavedModel.load(start.path(), model.name)
    check_stamp("start", [manifest_of(start)])
    saved.require_extractor_of(store)
    return saved


def pretrained_encoder(model: ModelSettings) -> TextEncoder | None:
    return TextEncoder.named(model.pretrained_encoder) if model.pretrained_encoder else None


def validator(answerer: Answerer, scorer: Scorer) -> Validator:
    return lambda: scorer.overall(answerer("Validating"))


def companions(settings: ModelSettings, store: FeatureStore) -> dict[str, Path]:
    """What a model needs beside it to answer about a new picture."""
    folders = {}
    if store.manifest.extractor.kind == "regions":
        folders[DETECTOR_FOLDER] = Path("data/detector")
    if settings.text == "description" and settings.descriptions == "captions":
        folders[CAPTIONER_FOLDER] = Path("data/descriptions/captions", CAPTIONER_FOLDER)
    return folders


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


if __name__ == "__main__":
    run_stage("train", main)
