"""Choosing the device, and the precision that it really runs well."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hashing import hash_of
from vqa_pipeline.runtime.distributed import Rank

T = TypeVar("T")
Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def uses_graphs(self) -> bool:
        """Whether steps are captured, and features kept on the device."""
        return self.on_gpu and os.environ.get("VQA_EAGER", "") in ("", "0")

    @property
    def exact(self) -> "Hardware":
        return Hardware(self.device, torch.float32)

    @property
    def machine(self) -> str:
        """Stands for all that decides how results are rounded."""
        processor = torch.backends.cpu.get_cpu_capability()
        return hash_of([str(self), processor, str(torch.__version__)])[:16]

    def at_most(self, precision: str | None) -> "Hardware":
        """In bfloat16 only if earlier work, which was done in `precision`, used it too."""
        return self if self.precision == precision else self.exact

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def place(self, network: Module) -> Module:
        """Even to the same device, `to` would move a recurrent layer's weights to new memory."""
        tensors = (*network.parameters(), *network.buffers())
        return network if all(t.device == self.device for t in tensors) else network.to(self.device)

    def __str__(self) -> str:
        if self.on_gpu:
            return f"{torch.cuda.get_device_name(self.device)} in {self.precision}"
        return f"{torch.get_num_threads()} CPU threads in {self.precision}"


def choose_hardware(precision: str = "auto") -> Hardware:
    """The device comes from VQA_DEVICE, not params.yaml: moving a run must not re-run stages."""
    # oneDNN keeps a kernel for every shape that it has met. Thousands of them pin the heap's pages.
    for capacity in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(capacity, "256")
    torch.backends.cudnn.allow_tf32 = False  # or float32 on a GPU would have half its digits
    device, rank = _choose_device(), Rank.current()
    if device.type == "cuda":
        index = (device.index or 0) + rank.on_node
        if index >= torch.cuda.device_count():
            raise InputError(f"VQA_LAUNCHER starts a process for GPU {index}, which is not there")
        torch.cuda.set_device(device := torch.device("cuda", index))
    if precision == "auto":
        precision = "bfloat16" if _has_bfloat16(device) else "float32"
    return Hardware(device, getattr(torch, precision))


class AdaptiveBatchSize:
    """Works in chunks, and halves their size for good whenever the device's memory runs out."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(self, work: Callable[[int], T]) -> T:
        """`work` is given the size, and may be started again with a smaller one."""
        while True:
            size = self.size
            try:
                return work(size)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise InputError("the GPU has too little free memory for this") from None
            self.size = size // 2
            print(f"The GPU ran out of memory, so it now takes {self.size} at a time")


def release_free_memory() -> None:
    """glibc keeps what training steps have freed, in holes that other work may not fit."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def has_idle_gpu() -> bool:
    is_unwanted = "VQA_DEVICE" in os.environ
    return Path("/dev/nvidiactl").exists() and not (is_unwanted or torch.cuda.is_available())


def _choose_device() -> torch.device:
    name = os.environ.get("VQA_DEVICE")
    if name is None:
        if torch.cuda.is_available():
            return torch.device("cuda")
        if has_idle_gpu():
            print(
                "warning: this host has an NVIDIA driver, but torch can use no GPU, so this runs "
                "on the CPU. Install a CUDA build of torch, or set VQA_DEVICE=cpu.",
                file=sys.stderr,
            )
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    usable = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in usable:
        raise InputError(f"VQA_DEVICE is {name!r}, but torch can use only: {', '.join(usable)}")
    return torch.device(name)


def _has_bfloat16(device: torch.device) -> bool:
    # torch also offers bfloat16 where it is emulated, and there it is slower than float32.
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return cpu_has_bfloat16()


@cache
def cpu_has_bfloat16() -> bool:
    """The processor must have the instructions, and ONEDNN_MAX_CPU_ISA must not forbid them."""
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
