"""The vision towers of transformers and of timm, behind one interface.

B is the batch size and F the width.
"""

import inspect
import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.runtime.frozen import freeze, load_network, loading


class Tower(ABC):
    """With a `size` it sees the whole picture, squared. Without, it prepares it in its own way."""

    crop: float | None = None  # if it sees only a central square, that square's share of the side

    @abstractmethod
    def pixels(self, picture: Image.Image) -> Tensor:
        """[3, height, width]"""

    @abstractmethod
    def __call__(self, pixels: Tensor, layer: int) -> tuple[Tensor, Tensor, Tensor]:
        """The pooled embedding [B, F'], tokens such as [CLS] [B, n, F], and the map [B, F, h, w].

        The layer -1 is the network's output, and -2 that of the block before the last.
        """


def load_tower(model: Pretrained, size: int | None, device: torch.device) -> Tower:
    return (TimmTower if "pretrained_cfg" in model.config else TransformersTower)(
        model, size, device
    )


class TransformersTower(Tower):
    def __init__(self, model: Pretrained, size: int | None, device: torch.device) -> None:
        projected = ["visual_projection"] * model.has_text_tower
        whole = load_network(model, "vision_model", *projected)
        self.network = getattr(whole, "vision_model", whole).to(device)
        projection = getattr(whole, "visual_projection", None) if projected else None
        self.projection = (projection or torch.nn.Identity()).to(device)
        takes = inspect.signature(self.network.forward).parameters
        self.options = dict.fromkeys({"interpolate_pos_encoding"} & takes.keys(), True)
        with loading(model) as transformers:
            if "pixel_values" not in takes or "spatial_shapes" in takes:
                raise ValueError("it is not a vision encoder that takes pictures of a fixed size")
            own = transformers.AutoImageProcessor.from_pretrained(
                model.folder, trust_remote_code=False
            )
        self.processor, self.square = own, size
        if size:
            own.do_resize = own.do_center_crop = False
        elif getattr(own, "do_center_crop", False) and own.size.get("shortest_edge"):
            self.crop = own.crop_size["height"] / own.size["shortest_edge"]
        elif own.size.get("shortest_edge"):  # as ResNet's and ConvNeXt's do it
            is_cropped = getattr(own, "crop_pct", None) and own.size["shortest_edge"] < 384
            self.crop = own.crop_pct if is_cropped else None

    def pixels(self, picture: Image.Image) -> Tensor:
        if self.square:
            picture = picture.resize((self.square,) * 2, self.processor.resample)
        return self.processor(picture, return_tensors="pt")["pixel_values"][0]

    def __call__(self, pixels: Tensor, layer: int) -> tuple[Tensor, Tensor, Tensor]:
        output = self.network(pixel_values=pixels, output_hidden_states=layer < -1, **self.options)
        last = output.last_hidden_state
        states = last if layer == -1 else output.hidden_states[layer]
        if states.dim() == 4:  # a CNN's
            return last.mean((2, 3)), states.flatten(2).mT[:, :0], states
        side = math.isqrt(states.shape[1])
        leading, patches = states.split([states.shape[1] - side**2, side**2], dim=1)
        if (pooled := getattr(output, "pooler_output", None)) is None:
            pooled = last[:, 0] if leading.shape[1] else last.mean(1)
        return self.projection(pooled), leading, patches.mT.unflatten(2, (side, side))


class TimmTower(Tower):
    def __init__(self, model: Pretrained, size: int | None, device: torch.device) -> None:
        import timm

        with loading(model):
            network: Any = timm.create_model(f"local-dir:{model.folder}", pretrained=True)
            own = timm.data.resolve_model_data_config(network)
            if size:
                own |= {"input_size": (3, size, size), "crop_pct": 1.0, "crop_mode": "squash"}
                if hasattr(network, "set_input_size"):
                    network.set_input_size(img_size=(size, size))
        self.network, self.transform = freeze(network).to(device), timm.data.create_transform(**own)
        self.crop = own["crop_pct"] if own["crop_mode"] == "center" else None

    def pixels(self, picture: Image.Image) -> Tensor:
        return self.transform(picture)

    def __call__(self, pixels: Tensor, layer: int) -> tuple[Tensor, Tensor, Tensor]:
        last, (states,) = self.network.forward_intermediates(pixels, [layer], norm=layer == -1)
        return self.network.forward_head(last, pre_logits=True), states.flatten(2).mT[:, :0], states
