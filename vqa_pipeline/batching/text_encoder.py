"""A frozen, pretrained text encoder, such as BERT, and the store of what it has encoded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from vqa_pipeline.errors import InputError
from vqa_pipeline.features.cache import SAMPLE_SIZE, FeatureCache, cache_name, open_cache
from vqa_pipeline.features.record import Regions, encode_record, is_same
from vqa_pipeline.io.files import read_json
from vqa_pipeline.io.hashing import hash_code, hash_file, hash_of
from vqa_pipeline.io.hub import (
    ENCODER_FILES,
    EncoderId,
    encoder_files,
    local_encoder,
    split_revision,
)
from vqa_pipeline.io.progress import progress
from vqa_pipeline.models.nn.kernels import Linear
from vqa_pipeline.runtime.device import choose_hardware

TOKENS_IN_A_BATCH = 2048


@dataclass(frozen=True)
class Encoding:
    most_tokens: int
    pooled: bool  # into one row, the mean of the tokens'


class TextEncoder:
    is_carried = False  # by a model folder, in which case its name may mean nothing here

    def __init__(self, name: str, folder: Path, revision: str | None = None) -> None:
        self.name, self.folder, self.files = name, folder, encoder_files(folder)
        hashes = {file.name: hash_file(file) for file in self.files}
        self.identity = EncoderId(hash_of(hashes), revision)
        config = read_json(folder / "config.json", dict)
        self.width: int = config.get("hidden_size") or self._loaded[1].config.hidden_size

    @classmethod
    def named(cls, name: str, revision: str | None = None) -> Self:
        """A folder, or else a model of huggingface.co. A `revision` wins over the name's."""
        from huggingface_hub import snapshot_download

        if folder := local_encoder(name):
            return cls(name, folder)
        repository, named = split_revision(name)
        try:
            folder = Path(
                snapshot_download(
                    repository, revision=revision or named, allow_patterns=ENCODER_FILES
                )
            )
        except Exception as error:  # the hub's client and its transport each have their own
            raise InputError(
                f"model.text_encoder is {name!r}, which is no folder and cannot be fetched: {error}"
            ) from None
        return cls(name, folder, folder.name)

    def encode(self, texts: Sequence[str], how: Encoding) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's number, with its [tokens, width] in float16. No batch holds any padding."""
        tokeniser, network = self._loaded
        places = getattr(network.config, "max_position_embeddings", how.most_tokens)
        most = min(how.most_tokens, tokeniser.model_max_length, places)
        token_ids = tokeniser(list(texts), truncation=True, max_length=most)["input_ids"]
        by_length = defaultdict(list)
        for number, ids in enumerate(token_ids):
            by_length[len(ids)].append(number)
        for length, numbers in by_length.items():
            size = TOKENS_IN_A_BATCH // length
            for some in (numbers[start : start + size] for start in range(0, len(numbers), size)):
                ids = torch.tensor([token_ids[number] for number in some], device=network.device)
                with torch.inference_mode():
                    states = network(input_ids=ids).last_hidden_state
                states = states.mean(1, keepdim=True) if how.pooled else states
                yield from zip(some, states.half().cpu().numpy(), strict=True)

    def kept(self, texts: Sequence[str], how: Encoding) -> "CachedEncodings":
        """Only texts that this workspace has never encoded in this way are encoded now."""
        keys = [hash_of(text)[:32] for text in texts]
        text_of = dict(zip(keys, texts, strict=True))

        def holds(older: FeatureCache, found: list[str]) -> bool:
            longest = max(found, key=lambda key: len(text_of[key]))
            sample = [longest, *sorted(found)[:SAMPLE_SIZE]]
            encoded = self.encode([text_of[key] for key in sample], how)
            return all(is_same(_as_regions(new), older.regions(sample[n])) for n, new in encoded)

        code = hash_code("batching/text_encoder.py", "models/nn/kernels.py", "runtime", "features")
        with open_cache(cache_name([self.identity.sha256, how], code)) as cache:
            cache.inherit(text_of, holds)
            missing = sum(key not in cache for key in text_of)
            print(f"Encoding {missing:,} of {len(text_of):,} texts with {self.name}")
            with progress(range(missing), "Encoding", "texts") as bar:
                for members in cache.plan_shards(sorted(text_of, key=lambda k: len(text_of[k]))):
                    new = [key for key in members if key not in cache]
                    for n, vectors in self.encode([text_of[k] for k in new], how) if new else ():
                        cache.add(new[n], encode_record(_as_regions(vectors)))
                        bar.update()
                    cache.flush(members)
        return CachedEncodings(cache, keys)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        transformers.logging.set_verbosity_error()  # it would list the unused pretraining head
        transformers.logging.disable_progress_bar()
        try:
            tokeniser = transformers.AutoTokenizer.from_pretrained(
                self.folder, trust_remote_code=False, split_special_tokens=True
            )
            network, loading = transformers.AutoModel.from_pretrained(
                self.folder,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
            # transformers would make up what is missing. The pooler is never used.
            if made_up := [name for name in loading["missing_keys"] if "pooler" not in name]:
                raise ValueError(f"it has no weights for {min(made_up)}")
            if 2 * len(tokeniser) < network.config.vocab_size:
                raise ValueError("its tokeniser's files are missing")
            if network.config.is_encoder_decoder or not tokeniser("")["input_ids"]:
                raise ValueError("it is not an encoder of BERT's kind")
        except Exception as error:  # transformers has many
            raise InputError(f"model.text_encoder ({self.name}) cannot be used: {error}") from None
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = Linear  # the same product, by the quicker kernel
        return tokeniser, network.to(choose_hardware("float32").device).eval()


@dataclass(frozen=True)
class CachedEncodings:
    cache: FeatureCache
    keys: list[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, number: int) -> np.ndarray:
        return self.cache.regions(self.keys[number]).features


def _as_regions(vectors: np.ndarray) -> Regions:
    return Regions(vectors, np.zeros((len(vectors), 4)), 0, 0)
