"""python -m tests.soak FOLDER [--runs 30] [--seed 0]

Kills a tiny pipeline at random moments, and checks that it always ends as an unharmed run does.
"""

import argparse
import os
import re
import signal
import time
from pathlib import Path
from random import Random

from tests.workspaces import TINY, Workspace

# Enough work that most moments fall in it, and not in Python's start.
SMALL = TINY | {
    "dataset.scenes.train": 100,
    "detector.training.steps": 40,
    "model.dropout": 0.1,
    "train.epochs": 3,
}
ALWAYS_SAVING = {"VQA_CHECKPOINT_SECONDS": "0"}
STARTED = re.compile(r"Running stage '(\w+)'")


def small_workspace(folder):
    workspace = Workspace.create(folder, "demo", SMALL)
    workspace.replace("vqa_pipeline/features/cache.py", "IN_SHARD = 2048", "IN_SHARD = 40")
    workspace.commit()
    return workspace


def timed_run(workspace):
    """How long each stage takes, with DVC's work after it."""
    with workspace.start("dvc", "repro", **ALWAYS_SAVING) as run:
        starts = {m[1]: time.monotonic() for line in run.stdout if (m := STARTED.match(line))}
    assert run.returncode == 0
    ends = [*list(starts.values())[1:], time.monotonic()]
    return {stage: end - start for (stage, start), end in zip(starts.items(), ends, strict=True)}


def interrupt(workspace, stage, wait, sign):
    """Signal `dvc repro` and its children, once `wait` returns after the stage has started."""
    with workspace.start("dvc", "repro", **ALWAYS_SAVING) as run:
        assert any(line.startswith(f"Running stage '{stage}'") for line in run.stdout)
        wait()
        os.killpg(run.pid, sign)
        said = run.stdout.read()
    assert run.returncode or stage == "report", "the signal did not stop the run"
    return said


def soak(folder, runs, seed):
    random, unharmed = Random(seed), small_workspace(folder / "unharmed")
    seconds, expected = timed_run(unharmed), unharmed.outputs()
    # Each stage once, and the rest in proportion to their time.
    stages = [*seconds, *random.choices(list(seconds), list(seconds.values()), k=runs)][:runs]
    for number, stage in enumerate(stages):
        workspace = small_workspace(folder / f"run-{number}")
        delay = random.uniform(0, seconds[stage])
        sign = random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        interrupt(workspace, stage, lambda delay=delay: time.sleep(delay), sign)
        continued = re.findall(r"Continuing .*|Extracting \d+ of \d+", workspace.repro().output)
        print(f"{number + 1}: {sign.name} {delay:.2f} s into {stage}; {continued}", flush=True)
        assert workspace.outputs() == expected
        assert not workspace.leftovers()
    print(f"All {runs} continued runs ended with the unharmed run's outputs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.soak", usage=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    soak(**vars(parser.parse_args()))
