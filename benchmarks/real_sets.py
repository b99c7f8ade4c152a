"""python -m benchmarks.real_sets FOLDER [SET...]: a workspace for each real set, ready to train.

The sets are in the folder that VQA_REFERENCE_DATA names. `benchmarks.models` then runs in each.
"""

import argparse
import os
from contextlib import chdir
from pathlib import Path

import pandas as pd

from vqa_pipeline.cli.ablate import BEFORE_TRAINING
from vqa_pipeline.errors import exit_on_error
from vqa_pipeline.pipeline.dvc_api import run_dvc
from vqa_pipeline.pipeline.scaffold import init_workspace

SETS = ("daquar", "slake", "vqa-rad", "coco-qa-slice")


def coco_qa(data: Path, folder: Path) -> None:
    """As a user's table, with the pictures of three folders."""
    pictures = ["coco-qa-slice/images", "vqa2-slice-256/images"]
    changes = {
        "train.images": [str(data / name) for name in pictures],
        "test.images": data / "coco-captions-256/val2014",
        "train.questions": "train.csv",
        "test.questions": "test.csv",
    }
    init_workspace(folder, "table", [f"dataset.{key}={value}" for key, value in changes.items()])
    (folder / "inputs").mkdir()
    for split, part in (("train", "train2014"), ("test", "val2014")):
        numbers, questions, answers = (
            (data / "coco-qa-slice" / split / f"{name}.txt").read_text().splitlines()
            for name in ("img_ids", "questions", "answers")
        )
        images = [f"COCO_{part}_{int(number):012}.jpg" for number in numbers]
        table = pd.DataFrame({"image": images, "question": questions, "answer": answers})
        table.to_csv(folder / "inputs" / f"{split}.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real_sets", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    arguments, data = parser.parse_args(), os.environ.get("VQA_REFERENCE_DATA")
    if not data or set(arguments.sets) - set(SETS):
        parser.error(f"set VQA_REFERENCE_DATA, and choose from {', '.join(SETS)}")
    home = Path(data, "data").resolve()
    for name in arguments.sets or SETS:
        if (folder := arguments.folder / name).exists():
            print(f"{folder} is brought up to date")
        elif name == "coco-qa-slice":
            coco_qa(home, folder)
        else:
            init_workspace(folder, name, [f"dataset.root={home / name}"])
        with chdir(folder):
            run_dvc("repro", *BEFORE_TRAINING)


if __name__ == "__main__":
    exit_on_error(main)
