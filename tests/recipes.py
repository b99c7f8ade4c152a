"""The made-up weights that the reference outputs were computed with."""

import json
import zlib

import numpy as np
import torch


def recipe_weights(manifest):
    weights = {}
    for key, entry in json.loads(manifest.read_text()).items():
        noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(entry["shape"])
        weights[key] = torch.from_numpy((entry["mean"] + entry["std"] * noise).astype(np.float32))
    return weights
