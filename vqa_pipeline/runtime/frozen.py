"""Loading a pretrained network that will only ever be run, never trained."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hub import BLIP_VQA, Pretrained
from vqa_pipeline.runtime.device import cpu_has_bfloat16

USUAL_ROWS = 256  # of an input, which oneDNN chooses a weight's layout by

_loading = threading.RLock()


@contextmanager
def loading(model: Pretrained) -> Iterator[Any]:
    """Yields transformers, and turns its many errors into one that names the parameter."""
    import transformers

    transformers.logging.set_verbosity_error()  # it would list the unused pretraining head
    transformers.logging.disable_progress_bar()
    try:
        with _loading:  # transformers patches torch for the whole process meanwhile
            yield transformers
    except Exception as error:
        raise InputError(f"{model} cannot be used: {error}") from None


def load_network(model: Pretrained, *parts: str) -> Any:
    """In float32 on the CPU. transformers would make up missing weights, so `parts` need theirs.

    Those that the network lacks stand for the whole of it. A missing pooler is removed.
    """
    with loading(model) as transformers:
        kind = getattr(transformers, BLIP_VQA if model.asks_pictures else "AutoModel")
        network, report = kind.from_pretrained(
            model.folder,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
        used = tuple(part for part in parts if hasattr(network, part)) or ""
        missing = [name for name in report["missing_keys"] if name.startswith(used)]
        if made_up := [name for name in missing if not name.startswith("pooler.")]:
            raise ValueError(f"it has no weights for {min(made_up)}")
    if missing:
        network.pooler = None
    return freeze(network)


def load_tokeniser(model: Pretrained) -> Any:
    with loading(model) as transformers:
        tokeniser = transformers.AutoTokenizer.from_pretrained(
            model.folder, trust_remote_code=False, split_special_tokens=True
        )
        if 2 * len(tokeniser) < model.config.get("text_config", model.config).get("vocab_size", 0):
            raise ValueError("its tokeniser's files are missing")
    return tokeniser


def freeze(network: nn.Module) -> Any:
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = FrozenLinear
    return network.eval().requires_grad_(False)


class FrozenLinear(nn.Linear):
    """The same product. On a CPU its weight is cast and laid out for oneDNN once, not each time."""

    def forward(self, x: Tensor) -> Tensor:
        is_reduced = torch.is_autocast_enabled("cpu")
        has_kernel = cpu_has_bfloat16() if is_reduced else torch.backends.mkl.is_available()
        if not (x.is_cpu and has_kernel):
            return super().forward(x)
        dtype, onednn = torch.bfloat16 if is_reduced else torch.float32, torch.ops.mkldnn
        prepared = vars(self).setdefault("prepared", {})
        if dtype not in prepared:
            weight = onednn._reorder_linear_weight(self.weight.to(dtype), USUAL_ROWS)
            prepared[dtype] = weight, None if self.bias is None else self.bias.to(dtype)
        return onednn._linear_pointwise(x.to(dtype), *prepared[dtype], "none", [], "")
