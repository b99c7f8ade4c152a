"""Folders of pretrained models' kinds, with a few thousand random weights."""

from pathlib import Path

import timm
import torch
import transformers

SHAPE = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
SHAPE |= {"num_hidden_layers": 2, "initializer_range": 0.3}
VISION = SHAPE | {"image_size": 64, "patch_size": 16}
SQUARE = {"height": 64, "width": 64}
CROPPED = {"size": {"shortest_edge": 80}, "crop_size": SQUARE}


def letters(folder, seed=0):
    """Saves a tokeniser that spells every word, and returns the text model's sizes."""
    torch.manual_seed(seed)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
    words += [f"##{word}" for word in words[5:]]
    transformers.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    return SHAPE | {"vocab_size": len(words), "bos_token_id": 2, "eos_token_id": 3}


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return Path(folder)


def tiny_encoder(folder, seed=0):
    return saved(folder, transformers.BertModel(transformers.BertConfig(**letters(folder, seed))))


def tiny_blip(folder):
    config = transformers.BlipConfig(text_config=letters(folder), vision_config=VISION)
    network = transformers.BlipForQuestionAnswering(config)
    for weights in network.parameters():
        weights.data += 0.2 * torch.randn_like(weights)
    return saved(folder, network, transformers.BlipImageProcessor(size=SQUARE))


def tiny_siglip(folder):
    config = transformers.SiglipConfig(text_config=letters(folder), vision_config=VISION)
    processor = transformers.SiglipImageProcessor(size=SQUARE)
    return saved(folder, transformers.SiglipModel(config), processor)


def tiny_clip(folder):
    text = letters(folder)
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=8)
    return saved(folder, transformers.CLIPModel(config), transformers.CLIPImageProcessor(**CROPPED))


def tiny_timm(folder):
    torch.manual_seed(0)
    shape = {"img_size": 64, "embed_dim": 16, "depth": 2, "num_heads": 2}
    network = timm.create_model("vit_tiny_patch16_224", **shape)
    network.pretrained_cfg["input_size"] = (3, 64, 64)
    timm.models.save_for_hf(network, folder, model_args=shape, safe_serialization=True)
    return Path(folder)
