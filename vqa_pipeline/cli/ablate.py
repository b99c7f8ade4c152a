"""vqa ablate"""

import json
import statistics
import subprocess
from collections.abc import Collection
from typing import Any

from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import leaves
from vqa_pipeline.pipeline.dvc_api import read_at, recorded_stages, require_workspace, run_dvc
from vqa_pipeline.training.settings import TrainSettings

# The paper's table 1: each row's name, whether it has slots, and its levels.
VARIANTS = {
    "a": ("MCAN", False, "last"),
    "b": ("slots", True, "last"),
    "c": ("all levels", False, "all"),
    "d": ("slots and all levels", True, "all"),
}
BEFORE_TRAINING = ("extract_features", "extract_tokens", "encode_questions", "build_answers")


def ablate(seeds: int, prefix: str, as_json: bool) -> None:
    import dvc.api

    require_workspace()
    model, train = ModelSettings.read(), TrainSettings.read()
    if model.name != "cross_memory":
        raise InputError(f"the ablations are those of cross_memory, but model.name is {model.name}")
    if not (model.question_slots or model.region_slots):
        raise InputError("model.question_slots and model.region_slots are 0; give the full model's")
    if train.init_from:
        raise InputError("train.init_from fixes the model's shape, so there is nothing to ablate")
    if not EvaluateSettings.read().split:
        raise InputError("evaluate.split is null, so there would be no scores")
    if subprocess.run(
        ["git", "rev-parse", "--quiet", "--verify", "HEAD"], capture_output=True
    ).returncode:
        raise InputError('DVC experiments need a commit: git add . && git commit -m "Baseline"')

    run_dvc("repro", *BEFORE_TRAINING)
    taken = {row["Experiment"] for row in dvc.api.exp_show()}
    # A repeat gets names of its own. DVC restores what has been trained before from its cache.
    prefix = next(
        name
        for name in (prefix, *(f"{prefix}{n}" for n in range(2, len(taken) + 3)))
        if not any(str(used).startswith(f"{name}-") for used in taken)
    )
    rows, origins = [], []
    for letter, (title, has_slots, levels) in VARIANTS.items():
        scores = {}
        for seed in range(train.seed, train.seed + seeds):
            changes = {
                "model.question_slots": model.question_slots * has_slots,
                "model.region_slots": model.region_slots * has_slots,
                "model.levels": levels,
                "train.seed": seed,
            }
            name = f"{prefix}-{letter}-seed{seed}"
            options = [f"--set-param={key}={value}" for key, value in changes.items()]
            run_dvc("exp", "run", "--temp", "--name", name, *options, "evaluate")
            origins.append(_origin(name, changes))
            if origins[-1] != origins[0]:
                raise InputError(
                    f"parameters, code or inputs changed before {name}, so the rows would not "
                    "compare; run this again"
                )
            scores[name] = json.loads(read_at(name, "metrics/accuracy.json"))["overall"]
        spread = round(statistics.stdev(scores.values()), 2) if seeds > 1 else None
        mean = round(statistics.mean(scores.values()), 2)
        rows.append(
            {"row": letter, "model": title, "mean": mean, "deviation": spread, "runs": scores}
        )
    print(json.dumps(rows, indent=2) if as_json else _table(rows, prefix))


def _origin(experiment: str, varied: Collection[str]) -> object:
    """Everything that an experiment's score came from, but for the parameters that are varied."""
    stages = recorded_stages(experiment)
    params = stages["train"]["params"]["params.yaml"] | stages["evaluate"]["params"]["params.yaml"]
    deps = [*stages["train"]["deps"], *stages["evaluate"]["deps"]]
    held = {key: value for key, value in leaves(params) if key not in varied}
    return held, [dep for dep in deps if not dep["path"].startswith("data/model/")]


def _table(rows: list[dict[str, Any]], prefix: str) -> str:
    lines = [f"{'':26}mean  deviation  each seed"]
    for row in rows:
        deviation = "-" if row["deviation"] is None else f"{row['deviation']:.2f}"
        each = " ".join(f"{score:.2f}" for score in row["runs"].values())
        lines.append(f"({row['row']}) {row['model']:20}{row['mean']:6.2f}  {deviation:>9}  {each}")
    return "\n".join([*lines, f"The runs are the DVC experiments {prefix}-*"])
