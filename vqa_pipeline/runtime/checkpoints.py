"""Saving a training's state now and then, so that an interrupted one continues."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import replacing

T = TypeVar("T")

# Saving takes about a hundredth of the time, within these bounds on the seconds between saves.
SHORTEST_WAIT, LONGEST_WAIT, WAIT_PER_SECOND_SAVING = 3, 180, 100


class Checkpoint:
    """The newest state of one training. Whoever gives the folder vouches that it is this one's."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "checkpoint.npz"
        setting = os.environ.get("VQA_CHECKPOINT_SECONDS", "")
        if setting and not setting.isdecimal():
            raise InputError(f"VQA_CHECKPOINT_SECONDS is {setting!r}; it must be a whole number")
        self._fixed_wait = int(setting) if setting else None
        self._schedule(0)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, state: Mapping[str, Tensor], position: object) -> None:
        """Raises FloatingPointError, and keeps the last checkpoint, if the state is not finite."""
        start = time.monotonic()
        if not all((tensor < torch.inf).all() for tensor in state.values()):  # a mask may hold -inf
            raise FloatingPointError
        arrays = {name: tensor.numpy(force=True) for name, tensor in state.items()}
        arrays["position"] = np.frombuffer(msgspec.json.encode(position), np.uint8)
        with replacing(self.path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)  # streamed, with a CRC for each array
            file.flush()
            os.fsync(file.fileno())
        self._schedule(time.monotonic() - start)

    def restore(self, state: Mapping[str, Tensor], kind: type[T]) -> T | None:
        """Fill the tensors in place, and return the position that was saved with them."""
        if not self.path.exists():
            return None
        try:
            with np.load(self.path, allow_pickle=False) as arrays:
                if member := arrays.zip.testzip():
                    raise ValueError(f"{member} fails its CRC")
                for name, tensor in state.items():
                    tensor.copy_(torch.from_numpy(arrays[name]))
                return msgspec.json.decode(arrays["position"].tobytes(), type=kind)
        except Exception as error:  # zipfile and numpy have a dozen between them
            raise InputError(
                f"{self.path} is damaged ({error}); delete it, and `dvc repro` trains afresh"
            ) from None

    def not_finite(self, parameter: str) -> InputError:
        kept = f" The last good checkpoint is {self.path}" if self.path.exists() else ""
        return InputError(f"the loss is not finite; lower {parameter}.{kept}")

    def _schedule(self, seconds_saving: float) -> None:
        wait = min(max(WAIT_PER_SECOND_SAVING * seconds_saving, SHORTEST_WAIT), LONGEST_WAIT)
        self._due = time.monotonic() + (wait if self._fixed_wait is None else self._fixed_wait)


def optimiser_state(network: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    """The optimiser's tensors, made now. It would make them only in its first step."""
    state: dict[str, Tensor] = {}
    second = "exp_avg_sq" if isinstance(optimiser, torch.optim.Adam) else "exp_inf"
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and not isinstance(optimiser, torch.optim.SGD):
            own = {key: torch.zeros_like(parameter) for key in ("exp_avg", second)}
            optimiser.state[parameter] = own = own | {"step": parameter.new_zeros(())}
            state |= {f"adam.{key}.{name}": value for key, value in own.items()}
    return state


def seed_step(device: torch.device, *place: int) -> None:
    """A step's random numbers depend on its place alone, so there is no random state to save."""
    seed = int(np.random.SeedSequence(place).generate_state(1, np.uint64)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[torch.cuda.current_device()].manual_seed(seed)
