"""What stands for the caption pipeline's outputs until it has run.

`dvc pull`, `checkout` and `exp apply` fail if any output has no recorded hash. So that pipeline's
dvc.lock starts with one small file in the place of each, which the `sources` stage gets cached.
"""

import hashlib
from pathlib import Path

from ruamel.yaml import YAML

from vqa_pipeline.params import read_yaml

NOT_RUN = b"`dvc repro captioning/dvc.yaml` makes this.\n"
# `dvc metrics diff` and `dvc plots diff` would complain of their absence.
NO_SCORES = {"scores.json": "{}\n", "training.csv": "epoch,val_perplexity\n"}


def write_placeholders(captioning: Path) -> None:
    """Those that the pipeline's folder lacks."""
    if not (captioning / "dvc.lock").exists():
        md5 = hashlib.md5(NOT_RUN, usedforsecurity=False).hexdigest()
        recorded = {"hash": "md5", "md5": md5, "size": len(NOT_RUN)}
        stages = {
            name: {"cmd": stage["cmd"], "outs": [{"path": out} | recorded for out in stage["outs"]]}
            for name, stage in read_yaml(captioning / "dvc.yaml")["stages"].items()
        }
        YAML().dump({"schema": "2.0", "stages": stages}, captioning / "dvc.lock")
    for name, content in NO_SCORES.items():
        if not (captioning / name).exists():
            (captioning / name).write_text(content)
