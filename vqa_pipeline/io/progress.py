"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T], title: str, unit: str, total: int | None = None, done: int = 0
) -> "tqdm[T]":
    # A batch job's log keeps every redraw, so it gets few.
    seconds = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        items, title, total, unit=f" {unit}", initial=done, mininterval=seconds, maxinterval=seconds
    )
