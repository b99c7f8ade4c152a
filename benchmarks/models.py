"""python -m benchmarks.models [ROW...]: train and score each model on this workspace's data.

It prints a line of JSON for each run. The `model` and `train` sections give the size and schedule.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from vqa_pipeline.batching.descriptions import given_descriptions
from vqa_pipeline.errors import exit_on_error
from vqa_pipeline.evaluation.printing import CONTROLS
from vqa_pipeline.evaluation.scores import evaluate
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.inference.classifier import Classifier, workspace_tokens
from vqa_pipeline.io.parquet import read_side_by_side
from vqa_pipeline.models.settings import NAMES, ModelSettings
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import assign, parse_assignment
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.training.loop import train
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.setup import QUESTION_TABLES, set_up


def run(row: str, seed: int) -> dict[str, Any]:
    params, (name, *changes) = read_yaml(PARAMS), row.split()
    for assignment in (f"model.name={name}", f"train.seed={seed}", *changes):
        assign(params, *parse_assignment(assignment))
    model, settings = ModelSettings.read(params), TrainSettings.read(params)
    hardware = choose_hardware(settings.precision)
    fitted, examples, targets, validate = set_up(model, settings, hardware)
    validate = validate if settings.patience else None
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        train(
            fitted.network,
            examples,
            targets,
            settings,
            hardware,
            validate,
            Checkpoint(Path(scratch)),
        )
        seconds = time.process_time() - start
    table = read_side_by_side(*(path for path in QUESTION_TABLES if path.parent.name == "tables"))
    scoring, described = EvaluateSettings.read(params), given_descriptions(model)
    answerer = Classifier(fitted, hardware, described, scoring.precision, workspace_tokens())
    scores = evaluate(answerer, table, examples.store, scoring, {}, False).summary
    return {
        "row": row,
        "seed": seed,
        "weights": sum(tensor.numel() for tensor in fitted.network.parameters()),
        "questions_per_cpu_second": round(settings.epochs * len(examples) / seconds),
    } | {key: scores[key] for key in ("split", "overall", *CONTROLS, "by_answer_type")}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="such as 'joint model.joint.fusion=sum'"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        for row in arguments.rows or NAMES:
            with redirect_stdout(sys.stderr):
                result = run(row, seed)
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    exit_on_error(main)
