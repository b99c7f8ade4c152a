"""Train the answering model, and write its folder and its curves."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
import torch
from torch import nn

from vqa_pipeline.checkpoints import Checkpoint
from vqa_pipeline.checksums import read_checked
from vqa_pipeline.console import InputError
from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.answering import Answerer, for_answering, require_boxes
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.files import replacing
from vqa_pipeline.hardware import Hardware, choose_hardware
from vqa_pipeline.hashes import hash_file
from vqa_pipeline.inputs import check_stamp
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.ranks import Rank, launch, wants_launching
from vqa_pipeline.tables import answered, has_answers, read_side_by_side, read_table
from vqa_pipeline.text.answers import count_answers, is_literal
from vqa_pipeline.training.batches import Examples, Targets, has_features
from vqa_pipeline.training.card import Card, card_of
from vqa_pipeline.training.loop import train
from vqa_pipeline.training.saved_model import SavedModel
from vqa_pipeline.training.seen import fingerprint_examples, is_all_trained_on
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.start import carried_network, freeze, fresh_network
from vqa_pipeline.training.together import process_group

from .running import checkpoint_folder, run_stage

QUESTION_TABLES = (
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
        has_detector = fitted.card.extractor.kind == "regions"
        fitted.save(Path("data/model"), Path("data/detector") if has_detector else None)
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
    trained_on = fingerprint_examples(examples, words)

    torch.manual_seed(settings.seed)
    if start := settings.start():
        saved = SavedModel.load(start.path())
        check_stamp("start", [card_of(start)])
        saved.require_extractor_of(store)
        network = carried_network(saved, model.dropout, vectors, words, answers)
        trained_on = pa.concat_tables([saved.trained_on, trained_on])
    else:
        network = fresh_network(model, vectors, store.manifest.feature_width, len(answers))
    freeze(network, settings.freeze)
    if network.settings.box_geometry:
        require_boxes(examples)

    card = Card(
        model=network.settings.model_dump(),
        sizes=network.sizes,
        tokeniser=vocabulary.schema.metadata[b"tokeniser"].decode(),
        max_tokens=examples.token_ids.shape[1],
        extractor=store.manifest.extractor,
        feature_precision=store.manifest.precision,
        train=settings.model_dump() | {"init_from": start and saved.card.weights_sha256},
        skipped_questions=skipped,
        commonest_answer=count_answers(rows, literal).most_common(1)[0][0],
        provenance=provenance(hardware),
        words=words,
        answers=answers,
    )
    validate = None
    if "val" not in settings.splits and has_answers(table, "val"):
        val = answered(table, ["val"], "dataset")
        hardware = for_answering(hardware, settings.precision, network, len(val))
        answerer = Answerer(card, val, store, hardware)
        if is_all_trained_on(fingerprint_examples(answerer.examples, words), trained_on):
            print("Every question of val is also trained on, so there is no validation")
        else:
            validate = validator(network, answerer, Scorer(val, literal=literal))
    return SavedModel(card, network, trained_on), examples, Targets.of(rows, len(answers)), validate


def validator(network: nn.Module, answerer: Answerer, scorer: Scorer) -> Validator:
    return lambda: scorer.overall(answerer(network, "Validating"))


def training_rows(
    table: pa.Table, settings: TrainSettings, store: FeatureStore
) -> tuple[pa.Table, int]:
    """The rows to train on, and how many were left out because their picture was skipped."""
    rows = answered(table, settings.splits, "train.splits").drop_columns("answers")
    # As in MCAN and BAN, an extra question is used only if the model can give its answer.
    is_extra = pc.field("split").isin(["extra", "extra_val"])
    rows = rows.filter(~is_extra | (pc.list_value_length(pc.field("answer_ids")) > 0))
    usable = rows.filter(has_features(rows, store))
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
