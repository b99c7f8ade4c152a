"""When two names may stand for one picture."""

import os
import re

from vqa_pipeline.datasets.image_files import without_extension


def folded_stem(name: str) -> str:
    """What 1.jpg, ./1.JPG and 1 have in common."""
    return without_extension(os.path.normpath(name).casefold())


def coco_number(name: str) -> str | None:
    """42 for COCO_val2014_000000000042.jpg, and for 2017's name of it, 000000000042.jpg."""
    match = re.search(r"(?:^|/|coco_\w+_)([0-9]{12})$", folded_stem(name))
    return match and str(int(match[1]))
