"""A network's weights in its folder."""

import hashlib
import os
import re
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from vqa_pipeline.io.checksums import damaged
from vqa_pipeline.io.files import replacing
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.paths import WEIGHTS_FILE


def write_weights(folder: Path, network: nn.Module, name: str = WEIGHTS_FILE) -> str:
    """Straight to the file, since its bytes would take twice the room again. Returns its hash."""
    path, tensors, places = folder / name, {}, set()
    for key, tensor in network.state_dict().items():
        place = tensor.untyped_storage().data_ptr()  # safetensors refuses tied weights
        tensors[key] = tensor.to("cpu", copy=place in places).contiguous()
        places.add(place)
    with replacing(path) as partial:
        try:
            safetensors.torch.save_file(tensors, partial)
        except safetensors.SafetensorError as error:
            if not (code := re.search(r"os error (\d+)", str(error))):
                raise
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
        partial.chmod(folder.stat().st_mode & 0o666)  # safetensors lets only the owner read it
    return hash_file(path)


def hash_weights(network: nn.Module) -> str:
    """What `write_weights` would return."""
    return hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()


def read_weights(folder: Path, sha256: str) -> dict[str, Tensor]:
    path = folder / WEIGHTS_FILE
    if not path.is_file() or hash_file(path) != sha256:
        raise damaged(path)
    return safetensors.torch.load_file(path)
