"""The weights of mcan-vqa's and OpenVQA's MCAN, as those of our ablation (a)."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from vqa_pipeline.models.settings import ModelSettings, Sizes

# In this order. The last two make one layer of the query, key and value that we compute together.
RENAMED = (
    (r"^module\.", ""),
    (r"^(img_feat_linear|adapter\.frcn_linear)\.", "project_regions."),
    (r"^backbone\.enc_list\.", "encoder."),
    (r"^backbone\.dec_list\.", "decoder."),
    (r"^attflat_img\.", "pool_regions."),
    (r"^attflat_lang\.", "pool_words."),
    (r"^proj_norm\.", "fused_norm."),
    (r"^proj\.", "classifier."),
    (r"\.ffn\.mlp\.", ".feed_forward."),
    (r"\.mlp\.", ".score."),
    (r"\.fc\.linear\.", ".hidden."),
    (r"\.linear(_merge)?\.", ".output."),
    *((rf"\.norm{n + 1}\.", f".residuals.{n}.norm.") for n in range(3)),
    (r"\.a_2$", ".weight"),
    (r"\.b_2$", ".bias"),
    (r"\.mhatt1?\.", ".attention."),
    (r"\.mhatt2\.", ".cross_attention."),
    (r"\.cross_attention\.linear_q\.", ".cross_attention.query."),
    (r"\.cross_attention\.linear_[kv]\.", ".cross_attention.key_value."),
    (r"\.attention\.linear_[qkv]\.", ".attention.query_key_value."),
)


def convert_weights(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    parts: dict[str, list[Tensor]] = {}
    for name in sorted(theirs, key=lambda name: (".linear_q." not in name, name)):  # q, k, v
        tensor = theirs[name].float()
        if name.endswith(".a_2"):  # their norm divides by the unbiased deviation
            tensor = tensor * (1 - 1 / len(tensor)) ** 0.5
        for pattern, replacement in RENAMED:
            name = re.sub(pattern, replacement, name)
        parts.setdefault(name, []).append(tensor)
    return {name: torch.cat(tensors) for name, tensors in parts.items()}


def shape_of(weights: Mapping[str, Tensor], heads: int) -> tuple[ModelSettings, Sizes]:
    """Of converted weights. Dropout, which they do not show, is MCAN's."""

    def rows(layer: str) -> int:
        return len(weights[f"{layer}.weight"])

    def layers(side: str) -> int:
        return len({name.split(".")[1] for name in weights if name.startswith(side)})

    width, feature_width = weights["project_regions.weight"].shape
    settings = {
        "name": "mcan",
        "box_geometry": False,
        "width": width,
        "heads": heads,
        "encoder_layers": layers("encoder"),
        "decoder_layers": layers("decoder"),
        "feed_forward_width": rows("encoder.0.feed_forward.hidden"),
        "lstm_width": width,
        "pool_width": rows("pool_words.score.hidden"),
        "fused_width": rows("fused_norm"),
        "dropout": 0.1,
    }
    words, word_width = weights["embedding.weight"].shape
    sizes = Sizes(words, word_width, feature_width, rows("classifier"))
    return ModelSettings.model_validate(settings), sizes
