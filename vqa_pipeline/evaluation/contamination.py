"""Pretrained networks that are known to have learned from a data set's own pictures."""

import re
from collections.abc import Mapping

import pyarrow as pa

# For each family of networks: its names, a hash by which a renamed copy is known, and the
# collections of pictures that it was trained on. BLIP-VQA also learned VQA v2's train and val.
TRAINED_ON = [
    (
        "blip-(vqa|itm|image-captioning)",
        "83ca7547ec9bb5deb4c49cc3c740eeb5e6ff9fe8a6e9ae54247022bc5e3a1da0",
        {b"coco", b"visual_genome"},
    ),
]


def parts_that_saw(questions: pa.Table, parts: Mapping[str, str | None]) -> list[str]:
    """`parts` has names and hashes. `prepare` notes where a data set's pictures come from."""
    collection = (questions.schema.metadata or {}).get(b"pictures_from")
    return [
        name
        for name, sha256 in parts.items()
        for pattern, known, seen in TRAINED_ON
        if collection in seen and (sha256 == known or re.search(pattern, name, re.IGNORECASE))
    ]
