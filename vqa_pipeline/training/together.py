"""What the ranks of one training tell each other. A single process is a group of one."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torch import distributed

from vqa_pipeline.hardware import Hardware
from vqa_pipeline.ranks import Rank

T = TypeVar("T")


@contextmanager
def process_group(hardware: Hardware) -> Iterator[None]:
    if Rank.current().count > 1:
        distributed.init_process_group("nccl" if hardware.on_gpu else "gloo")
    yield
    if Rank.current().count > 1:
        gc.collect()  # NCCL would wait for ever for graphs that captured it
        distributed.barrier()
        distributed.destroy_process_group()


def from_every_rank(value: T) -> list[T]:
    values: list[Any] = [value] * Rank.current().count
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values
