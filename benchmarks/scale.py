"""python -m benchmarks.scale FOLDER [--share 0.1]

Every stage's time and private memory on a generated set of VQA v2's size, with full-width features
and the paper's model. Linux only. FOLDER needs 20 GB.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workload import PROJECT, generate_regions, generate_text, write_glove
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.presets import compose, write_params

SPLITS = {"train2014": (443_757, 82_783), "val2014": (214_354, 40_504)}  # questions, pictures
GLOVE_WORDS, DISTINCT_PICTURES = 400_000, 4096
PARAMETERS = (
    "dataset.test.questions=null",
    "features.source=files",
    "features.files.format=npz",
    "features.files.paths=inputs/features",
    "vocab.vectors=inputs/glove.txt",
    "answers.splits=[train, val]",
    "train.epochs=1",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", usage=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("--share", type=float, default=1, help="of VQA v2's size")
    parser.add_argument("--batches", type=int, default=200, help="where each pass is cut")
    arguments = parser.parse_args()
    for name in ("vqa_pipeline", "stages", "benchmarks"):
        shutil.copytree(PROJECT / name, arguments.folder / name)
    os.chdir(arguments.folder)
    Path(".dvc").mkdir()
    for name in ("dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(PROJECT / name, name)
    subprocess.run(["git", "init", "--quiet"], check=True)
    write_params(Path("params.yaml"), compose("base", PARAMETERS))
    generate(Path("inputs"), arguments.share)

    for stage in read_yaml(Path("dvc.yaml"))["stages"]:
        code = f"from benchmarks.scale import run_cut; run_cut({stage!r}, {arguments.batches})"
        is_cut = stage in ("train", "evaluate")
        measure(stage, sys.executable, *(("-c", code) if is_cut else ("-m", f"stages.{stage}")))
    measure("dvc commit", sys.executable, "-m", "dvc", "commit", "--force")
    measure("dvc repro, with nothing to do", sys.executable, "-m", "dvc", "repro")
    files = [path for top in ("data", ".vqa", ".dvc") for path in Path(top).rglob("*")]
    for title, paths in (("features", Path("data/features").rglob("*")), ("everything", files)):
        sizes = {path.stat().st_ino: path.stat().st_blocks * 512 for path in paths}
        print(f"{title} on disk: {sum(sizes.values()) / 1e9:.2f} GB")


def generate(inputs: Path, share: float) -> None:
    """The pictures' files are hard links to a few thousand, so that they take little disk."""
    random, first = np.random.default_rng(0), 0
    for folder in ("vqa2", "features"):
        (inputs / folder).mkdir(parents=True)
    for split, sizes in SPLITS.items():
        count, pictures = (round(size * share) for size in sizes)
        questions, annotations = generate_text(first, count, range(first, first + pictures))
        for name, content in (
            (f"v2_OpenEnded_mscoco_{split}_questions.json", {"questions": questions}),
            (f"v2_mscoco_{split}_annotations.json", {"annotations": annotations}),
        ):
            (inputs / "vqa2" / name).write_text(json.dumps(content))
        first += pictures
    for number in range(first):
        path = inputs / f"features/{number}.npz"
        if number < DISTINCT_PICTURES:
            regions = generate_regions(random)
            features = regions.features.astype(np.float32).T
            np.savez(path, x=features, bbox=regions.boxes, image_w=640, image_h=480)
        else:
            path.hardlink_to(inputs / f"features/{number % DISTINCT_PICTURES}.npz")
    write_glove(inputs / "glove.txt", round(GLOVE_WORDS * share))
    time.sleep(2)  # until then a file's hash is not remembered


def run_cut(stage: str, batches: int) -> None:
    """A stage with all its data in place, whose passes take only so many batches."""
    from vqa_pipeline.inference.classifier import Classifier
    from vqa_pipeline.training import loop

    epoch_order, answer = loop.epoch_order, Classifier._answer

    def answer_some(self: Classifier, examples: Any, asked: Any, *rest: Any) -> Any:
        # Spread evenly over the questions, which are in order of their pictures' regions.
        some = asked[:: -(-len(asked) // (batches * rest[-1]))]
        answers = [ranked for _, ranked in answer(self, examples, some, *rest)]
        return list(zip(asked, cycle(answers), strict=False))

    loop.epoch_order = lambda *given: epoch_order(*given)[:batches]
    Classifier._answer = answer_some  # type: ignore[method-assign, assignment]
    runpy.run_module(f"stages.{stage}", run_name="__main__")


def measure(title: str, *command: str) -> None:
    """Private memory is what the system cannot drop: mapped files and libraries do not count."""
    start, peak = time.perf_counter(), 0
    with open("log.txt", "a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    while process.poll() is None:
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"error: {title} failed; see {Path('log.txt').resolve()}")
    print(f"{title}: {time.perf_counter() - start:.1f} s, {peak * 1024 / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
