"""Timing ours and a baseline in turn, so that both meet the same machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    baseline: float
    unit: str
    ratio: float
    ours_range: tuple[float, float]
    baseline_range: tuple[float, float]
    hardware: str


def compare(
    name: str,
    ours: Callable[[int], object],
    baseline: Callable[[int], object],
    rounds: int,
    unit: str,
    hardware: object,
    warm_up: int = 1,
) -> Row:
    """Medians over `rounds`, after some to warm up. Each side is given the round's number."""
    times = [(_seconds(ours, n), _seconds(baseline, n)) for n in range(warm_up + rounds)]
    fast, slow = zip(*times[warm_up:], strict=True)
    medians = statistics.median(fast), statistics.median(slow)
    ranges = (min(fast), max(fast)), (min(slow), max(slow))
    return Row(name, *medians, unit, medians[1] / medians[0], *ranges, str(hardware))


def _seconds(work: Callable[[int], object], number: int) -> float:
    start = time.perf_counter()
    work(number)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start
