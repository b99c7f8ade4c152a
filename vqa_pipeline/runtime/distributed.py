"""Running a stage as several processes, which torchrun starts and calls ranks."""

import gc
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from vqa_pipeline.errors import InputError


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1
    on_node: int = 0  # which of its machine's devices is its own

    @classmethod
    def current(cls) -> "Rank":
        if not is_launched():
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


def is_launched() -> bool:
    # RANK alone would not do: some schedulers set it for every process.
    return "TORCHELASTIC_RUN_ID" in os.environ


def wants_launching() -> bool:
    return bool(os.environ.get("VQA_LAUNCHER", "").strip()) and not is_launched()


def launch(module: str) -> None:
    """Run a module under VQA_LAUNCHER, such as `torchrun --standalone --nproc-per-node 4`."""
    launcher = os.environ["VQA_LAUNCHER"]
    try:
        command = [*shlex.split(launcher), "-m", module]
        if not any("torchrun" in word or word == "torch.distributed.run" for word in command):
            raise ValueError("it must call torchrun")
        launched = subprocess.Popen(command)
    except (OSError, ValueError) as error:
        raise InputError(f"VQA_LAUNCHER ({launcher}) cannot be run: {error}") from None
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if launched.wait():
            raise InputError(f"{module} failed under VQA_LAUNCHER; its message is above")
    finally:
        launched.terminate()  # and not killed, so that it can stop its ranks
        launched.wait()
        signal.signal(signal.SIGTERM, previous)


def end_with_launcher() -> None:
    """A rank has a session of its own, so it would run on after torchrun was killed."""

    def watch(launcher: int) -> None:
        while os.getppid() == launcher:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


T = TypeVar("T")


@contextmanager
def process_group(on_gpu: bool) -> Iterator[None]:
    from torch import distributed  # most stages need no torch

    if Rank.current().count > 1:
        distributed.init_process_group("nccl" if on_gpu else "gloo")
    yield
    if Rank.current().count > 1:
        gc.collect()  # NCCL would wait for ever for graphs that captured it
        distributed.barrier()
        distributed.destroy_process_group()


def from_every_rank(value: T) -> list[T]:
    values: list[Any] = [value] * Rank.current().count
    if len(values) > 1:
        from torch.distributed import all_gather_object

        all_gather_object(values, value)
    return values
