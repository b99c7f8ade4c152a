"""A frozen encoder of questions: one of BERT's kind, or BLIP-VQA's, which attends to the picture.

It runs in float32, so that a question's states do not depend on which others share its batch.
T is the number of token rows in a batch, P of pictures, L of a picture's tokens, and d the width.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from vqa_pipeline.batching.encodings import Job
from vqa_pipeline.batching.text_encoder import Encoding, TextEncoder
from vqa_pipeline.batching.texts import Texts, first_words
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.hashing import hash_of, remembered
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.models.nn.kernels import Dropout
from vqa_pipeline.models.nn.layers import attention
from vqa_pipeline.models.nn.packing import Packing
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.runtime.frozen import load_network

HOW = Encoding(512, pooled=False)
MOST_IN_A_BATCH = {"cpu": (512, 4), "cuda": (4096, 64)}  # tokens, and pictures
SAMPLED, MOST_UNKNOWN = 1000, 0.15
QUESTIONS_IN_SHARD = 16_384  # each shard is an open file

Asked = tuple[str, str]  # a picture's key, and a question


class Word(NamedTuple):
    text: str
    places: slice  # of its tokens
    is_known: bool


@dataclass(frozen=True)
class ImageTokens:
    """What the encoder's own vision tower made of the pictures that some questions are about."""

    keys: Sequence[str]  # for each question, of its picture's content
    read: Callable[[str], np.ndarray]  # [L, width] for a key
    origin: object = None  # all else that decides their values

    @classmethod
    def in_store(cls, store: FeatureStore, image_ids: Sequence[str]) -> Self:
        rows = {key: row for row, key in enumerate(store.content_keys)}
        keys = [store.content_keys[row] for row in store.rows_of(image_ids)]
        origin = store.manifest.extractor.unpinned(), store.manifest.precision
        return cls(keys, lambda key: store.at(rows[key]).features, origin)


def question_encoder(model: Pretrained) -> "QuestionEncoder":
    return (BlipQuestionEncoder if model.asks_pictures else QuestionEncoder)(model)


class QuestionEncoder(TextEncoder):
    def states(
        self, questions: Sequence[str], most_words: int, pictures: ImageTokens | None, keep: bool
    ) -> Texts:
        texts = [first_words(question, most_words) for question in questions]
        return Texts.encoded(
            texts, replace(self.job(HOW), in_shard=QUESTIONS_IN_SHARD), keep, order=len
        )

    def words(self, question: str, most_words: int) -> list[Word]:
        """As the tokeniser divides them."""
        tokens = self.tokenise([text := first_words(question, most_words)], HOW)
        if not tokens.is_fast:  # it cannot say which word a token belongs to
            return []
        words = []
        for n in dict.fromkeys(n for n in tokens.word_ids() if n is not None):
            places = slice(*tokens.word_to_tokens(n))
            is_known = self.tokeniser.unk_token_id not in tokens["input_ids"][0][places]
            words.append(Word(text[slice(*tokens.word_to_chars(n))].strip(), places, is_known))
        return words

    def require_readable(self, questions: Sequence[str]) -> None:
        """An English vocabulary would turn most Chinese questions into the same few tokens."""
        sample = list(questions[:: 1 + len(questions) // SAMPLED])

        def unknown_share(_: int) -> str:
            ids = list(chain(*self.token_ids(sample, HOW)))
            return str(ids.count(self.tokeniser.unk_token_id) / len(ids))

        state = hash_of([self.model.identity.sha256, sample])  # to spare loading transformers
        if (share := float(*remembered([state], unknown_share, "questions", ""))) > MOST_UNKNOWN:
            raise InputError(
                f"{self.model} does not know {share:.0%} of the questions' tokens. For other "
                "languages than English, use the preset table-multilingual"
            )


class BlipQuestionEncoder(QuestionEncoder):
    """Without `pictures`, as in the control that sees none, it skips its cross attention."""

    def states(
        self, questions: Sequence[str], most_words: int, pictures: ImageTokens | None, keep: bool
    ) -> Texts:
        def bytes_for(asked: list[Asked]) -> int:
            return 2 * self.width * sum(map(len, self.token_ids([text for _, text in asked], HOW)))

        keys = pictures.keys if pictures else [""] * len(questions)
        asked = [(k, first_words(q, most_words)) for k, q in zip(keys, questions, strict=True)]
        subject = [self.model.identity.sha256, pictures and pictures.origin]
        what = f"questions with {self.model.name}"
        job = Job(
            subject, what, partial(self._encode, pictures=pictures), bytes_for, QUESTIONS_IN_SHARD
        )
        return Texts.encoded(asked, job, keep, order=lambda pair: pair)

    def _encode(
        self, asked: list[Asked], pictures: ImageTokens | None
    ) -> Iterator[tuple[int, np.ndarray]]:
        token_ids = self.token_ids([text for _, text in asked], HOW)
        most_tokens, most_pictures = MOST_IN_A_BATCH[self.network.device.type]
        batches: list[tuple[list[int], Counter[str]]] = []  # questions, and each picture's tokens
        for number in sorted(range(len(asked)), key=asked.__getitem__):
            key, rows = asked[number][0], batches[-1][1] if batches else None
            if not rows or rows.total() > most_tokens or len({key, *rows}) > most_pictures:
                batches.append(([], Counter()))
            batches[-1][0].append(number)
            batches[-1][1][key] += len(token_ids[number])
        for numbers, rows in batches:
            seen = np.stack(list(map(pictures.read, rows))) if pictures else None
            states = self._forward([token_ids[n] for n in numbers], list(rows.values()), seen)
            yield from zip(numbers, states, strict=True)

    @torch.inference_mode()
    def _forward(
        self, token_ids: list[list[int]], rows_of_pictures: list[int], seen: np.ndarray | None
    ) -> list[np.ndarray]:
        """transformers' layers on packed rows, with a picture's keys and values made only once."""
        network, lengths = self.network, list(map(len, token_ids))
        attend = partial(attention, heads=network.config.num_attention_heads, dropout=Dropout(0))

        def packed(counts: Sequence[int]) -> Packing:
            packing = Packing.of(np.array(counts), sum(counts), max(counts))
            return tree_map(lambda tensor: tensor.to(network.device), packing)

        def project(x: Tensor, *layers: Callable[[Tensor], Tensor]) -> Tensor:
            return torch.cat([layer(x) for layer in layers], dim=1)

        ids, places = (
            torch.tensor([list(chain(*rows))], device=network.device)
            for rows in (token_ids, map(range, lengths))
        )
        x = network.embeddings(input_ids=ids, position_ids=places)[0]  # [T, d]
        by_question, by_picture = packed(lengths), packed(rows_of_pictures)
        if seen is not None:
            y = torch.from_numpy(seen).to(network.device).flatten(0, 1).float()  # [P L, width]
            patches = packed([seen.shape[1]] * len(seen))
        for layer in network.encoder.layer:
            own, cross = layer.attention.self, layer.crossattention.self
            heads = attend(project(x, own.query, own.key, own.value), by_question)
            x = layer.attention.output(heads.squeeze(1), x)
            if seen is not None:
                onto = project(y, cross.key, cross.value)[:, None], patches
                heads = attend(cross.query(x), by_picture, onto=onto)
                x = layer.crossattention.output(heads.squeeze(1), x)
            x = layer.output(layer.intermediate(x), x)
        return np.split(x.half().cpu().numpy(), np.cumsum(lengths)[:-1])

    @cached_property
    def network(self) -> Any:
        network = load_network(self.model, "text_encoder").text_encoder
        return network.to(choose_hardware("float32").device)
