"""The answers as the text tower of a vision encoder, such as SigLIP's or CLIP's, embeds them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqa_pipeline.batching.encodings import Job
from vqa_pipeline.io.hub import Pretrained, split_revision
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.runtime.frozen import load_network, load_tokeniser

PROMPT, ANSWERS_IN_A_BATCH = "a photo of {}.", 8


def embed_answers(model: Pretrained, answers: Sequence[str], width: int) -> Tensor:
    """[answers, width], filled up with zeros as the pictures' pooled embeddings are."""

    @cache
    def loaded() -> tuple[Any, Any]:
        network = load_network(model, "text_model", "text_projection")
        del network.vision_model
        return load_tokeniser(model), network.to(choose_hardware("float32").device)

    @torch.inference_mode()
    def encode(prompts: list[str]) -> Iterator[tuple[int, np.ndarray]]:
        tokeniser, network = loaded()
        # SigLIP was trained on padded texts, without a mask, and reads their last place.
        places = network.config.text_config.max_position_embeddings
        ids = tokeniser(prompts, padding="max_length", truncation=True, max_length=places)
        batches = torch.tensor(ids["input_ids"], device=network.device).split(ANSWERS_IN_A_BATCH)
        rows = torch.cat([network.get_text_features(some).pooler_output for some in batches])
        return enumerate(rows[:, None].half().cpu().numpy())

    what = f"answers with {split_revision(model.name)[0]}"
    job = Job([model.identity.sha256, "answers"], what, encode, lambda some: 2 * width * len(some))
    kept = job.kept([PROMPT.format(answer.replace("_", " ")) for answer in answers])
    rows = torch.from_numpy(np.concatenate([kept[number] for number in range(len(answers))]))
    return torch.nn.functional.pad(rows.float(), (0, width - rows.shape[1]))
