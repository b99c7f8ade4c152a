"""A frozen, pretrained text encoder, such as BERT."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from vqa_pipeline.batching.encodings import Job
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.runtime.frozen import load_network, load_tokeniser

TOKENS_IN_A_BATCH = 2048


@dataclass(frozen=True)
class Encoding:
    most_tokens: int
    pooled: bool  # into one row, the mean of the tokens'


class TextEncoder:
    def __init__(self, model: Pretrained) -> None:
        self.model, self.config = model, model.config.get("text_config", model.config)
        self.width: int = self.config.get("hidden_size") or self.network.config.hidden_size

    def job(self, how: Encoding) -> Job[str]:
        def bytes_for(texts: list[str]) -> int:
            rows = len(texts) if how.pooled else sum(map(len, self.token_ids(texts, how)))
            return 2 * self.width * rows

        subject, what = [self.model.identity.sha256, how], f"texts with {self.model.name}"
        return Job(subject, what, partial(self.encode, how=how), bytes_for)

    def encode(self, texts: Sequence[str], how: Encoding) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's number, with its [tokens, width] in float16. No batch holds any padding."""
        network, token_ids = self.network, self.token_ids(texts, how)
        by_length = defaultdict(list)
        for number, ids in enumerate(token_ids):
            by_length[len(ids)].append(number)
        for length, numbers in by_length.items():
            size = TOKENS_IN_A_BATCH // length
            for some in (numbers[start : start + size] for start in range(0, len(numbers), size)):
                batch = torch.tensor([token_ids[number] for number in some], device=network.device)
                with torch.inference_mode():
                    states = network(input_ids=batch).last_hidden_state
                states = states.mean(1, keepdim=True) if how.pooled else states
                yield from zip(some, states.half().cpu().numpy(), strict=True)

    def token_ids(self, texts: Sequence[str], how: Encoding) -> list[list[int]]:
        return self.tokenise(texts, how)["input_ids"]

    def tokenise(self, texts: Sequence[str], how: Encoding) -> Any:
        places = self.config.get("max_position_embeddings", how.most_tokens)
        most = min(how.most_tokens, self.tokeniser.model_max_length, places)
        return self.tokeniser(list(texts), truncation=True, max_length=most)

    @cached_property
    def tokeniser(self) -> Any:
        return load_tokeniser(self.model)

    @cached_property
    def network(self) -> Any:
        network = load_network(self.model)
        reads_text_alone = (
            network.main_input_name == "input_ids" and "text_config" not in self.model.config
        )
        if (
            not reads_text_alone
            or network.config.is_encoder_decoder
            or not self.tokeniser("")["input_ids"]
        ):
            raise InputError(f"{self.model} cannot be used: it is not an encoder of BERT's kind")
        return network.to(choose_hardware("float32").device)
