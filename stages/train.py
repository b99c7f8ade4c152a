"""Train the answering model, and write its folder and its curves."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pyarrow as pa
import safetensors.torch
import torch

from vqa_pipeline.console import exit_on_error
from vqa_pipeline.evaluation.accuracy import Scorer
from vqa_pipeline.evaluation.answering import answer_all
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.files import replacing
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.hashes import hash_file
from vqa_pipeline.models.cross_memory import CrossMemoryModel, Sizes
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.tables import answered, has_answers, read_side_by_side, read_table
from vqa_pipeline.text.answers import count_answers
from vqa_pipeline.training.batches import Examples, Targets
from vqa_pipeline.training.loop import train
from vqa_pipeline.training.saved_model import Card, SavedModel
from vqa_pipeline.training.seen import fingerprint_examples
from vqa_pipeline.training.settings import TrainSettings

QUESTION_TABLES = (
    Path("data/encoded_questions.parquet"),
    Path("data/tables/answers.parquet"),
    Path("data/answers/targets.parquet"),
)
WORDS, VECTORS = Path("data/vocab/words.parquet"), Path("data/vocab/vectors.safetensors")
ANSWERS, FEATURES = Path("data/answers/vocabulary.parquet"), Path("data/features")


def main() -> None:
    model, settings = ModelSettings.read(), TrainSettings.read()
    hardware = choose_hardware(settings.precision)
    table, store = read_side_by_side(*QUESTION_TABLES), FeatureStore(FEATURES)
    words, answers = (
        read_table(WORDS)["word"].to_pylist(),
        read_table(ANSWERS)["answer"].to_pylist(),
    )
    rows = answered(table, settings.splits, "train.splits")
    examples = Examples.of(rows, store)
    inputs = (*QUESTION_TABLES, WORDS, VECTORS, ANSWERS, FEATURES / "index.parquet")
    provenance = {
        "versions": {name: version(name) for name in ("vqa-pipeline", "torch", "numpy")},
        "device": hardware.device.type,
        "precision": hardware.precision,
        "inputs_sha256": {str(path): hash_file(path) for path in inputs},
    }

    torch.manual_seed(settings.seed)
    vectors = safetensors.torch.load_file(VECTORS)["vectors"]
    sizes = Sizes(len(words), vectors.shape[1], store.manifest.feature_width, len(answers))
    network = CrossMemoryModel(model, sizes)
    network.embedding.load_state_dict({"weight": vectors})

    def validator(val: pa.Table) -> Callable[[], float]:
        scorer, held_out = Scorer(val), Examples.of(val, store)
        return lambda: scorer.overall(
            answer_all(network, answers, held_out, hardware, "Validating")
        )

    can_validate = "val" not in settings.splits and has_answers(table, "val")
    validate = validator(answered(table, ["val"], "dataset")) if can_validate else None
    weights = sum(parameter.numel() for parameter in network.parameters())
    print(f"Training {weights:,} weights on {len(examples):,} questions, on {hardware}")
    curve = train(network, examples, Targets.of(rows, len(answers)), settings, hardware, validate)

    card = Card(
        model=model.model_dump(),
        sizes=sizes,
        max_tokens=examples.token_ids.shape[1],
        extractor=store.manifest.extractor,
        train=settings.model_dump(),
        commonest_answer=count_answers(rows).most_common(1)[0][0],
        provenance=provenance,
        words=words,
        answers=answers,
    )
    SavedModel(card, network, fingerprint_examples(examples, words)).save(Path("data/model"))
    with replacing(Path("metrics/training.csv")) as partial:
        columns = ["epoch", "learning_rate", "loss", "val_accuracy"]
        pd.DataFrame(curve, columns=columns).to_csv(partial, index=False)


if __name__ == "__main__":
    exit_on_error(main)
