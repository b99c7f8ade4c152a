"""Where a run finds the user's files and the work that is kept between runs."""

import os
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IS_WHEEL = (PACKAGE / "project" / "dvc.yaml").is_file()
PROJECT = PACKAGE / "project" if IS_WHEEL else PACKAGE.parent  # holds dvc.yaml and the presets
CHECKPOINTS = "checkpoints"  # within the kept work
WEIGHTS_FILE, TRAINED_ON_FILE = "weights.safetensors", "trained_on.parquet"
DETECTOR_FILES = ("detector.json", WEIGHTS_FILE)
VISION_ENCODER_FOLDER = "encoder"  # among an exported extractor's files
IMAGE_TOKENS = Path("data/image_tokens")  # the store that a question encoder attends to
CAPTIONER_FILES = ("captioner.json", WEIGHTS_FILE, TRAINED_ON_FILE)


def workspace_root() -> Path:
    """The real workspace, also from the copy that `dvc exp run --temp` or `--queue` runs in.

    That copy holds no git-ignored file, so inputs and kept work are looked up in the original.
    """
    return _root_of(os.getcwd())


@cache  # every input asks, and there may be a hundred thousand
def _root_of(folder: str) -> Path:
    return Path(folder.split("/.dvc/tmp/exps/")[0])


def kept_work() -> Path:
    """The folder that DVC knows nothing of. Deleting it costs time and nothing else."""
    return workspace_root() / ".vqa"
