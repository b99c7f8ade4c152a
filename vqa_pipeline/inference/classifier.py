"""A trained network as an Answerer, about pictures whose features are in a store."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from vqa_pipeline.batching.descriptions import given_descriptions, texts_to_read
from vqa_pipeline.batching.loader import Examples, load_batches
from vqa_pipeline.batching.question_encoder import ImageTokens
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.answerer import Answerer, Prediction, ScoredAnswer
from vqa_pipeline.evaluation.contamination import parts_that_saw
from vqa_pipeline.evaluation.controls import count_overlap, fingerprint_texts
from vqa_pipeline.features.layout import MANIFEST_FILE
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.explain import explain
from vqa_pipeline.inference.inspection import Inspection
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.files import is_written
from vqa_pipeline.io.parquet import with_token_ids
from vqa_pipeline.io.paths import IMAGE_TOKENS
from vqa_pipeline.io.progress import progress
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import leaves
from vqa_pipeline.runtime.device import (
    AdaptiveBatchSize,
    Hardware,
    choose_hardware,
    release_free_memory,
)
from vqa_pipeline.runtime.distributed import Rank, from_every_rank
from vqa_pipeline.text.normalise import normalise
from vqa_pipeline.text.tokens import PAD, encode

BATCH_SIZE = {"cpu": 64, "cuda": 1024}
MOST_WORK_IN_FLOAT32 = 1e11  # questions times weights: about 20 s on two CPU cores
Ranked = list[list[ScoredAnswer]]


class Classifier(Answerer):
    """Chooses among the answers that it was trained on, or among a question's `choices`.

    A question whose picture was skipped gets the commonest answer, so that scores keep their
    denominator and result files stay whole. bfloat16 can swap two answers that nearly tie, so with
    the precision `auto` it is used only where that saves much time.
    """

    def __init__(
        self,
        model: SavedModel,
        hardware: Hardware,
        descriptions: Mapping[str, str] | None = None,
        precision: str | None = None,
        image_tokens: FeatureStore | None = None,
    ) -> None:
        self.image_tokens = image_tokens
        self.model, self.manifest, self.descriptions = model, model.manifest, descriptions or {}
        self.network, self.hardware = hardware.place(model.network), hardware
        self.trained_splits = self.manifest.train["splits"]
        self.commonest_answer = self.manifest.commonest_answer
        self._weights = sum(parameter.numel() for parameter in self.network.parameters())
        self._most_exact = MOST_WORK_IN_FLOAT32 / self._weights if precision == "auto" else 0
        self._batch_size = AdaptiveBatchSize(BATCH_SIZE[hardware.device.type])
        self._last: tuple[pa.Table, Examples] | None = None  # validation asks the same every epoch
        self._turn = threading.Lock()

    def answer(self, questions: pa.Table, seen: Any, top: int = 1) -> Ranked:
        examples, rank = self._examples(questions, seen), Rank.current()
        usable = np.flatnonzero(seen.has_pictures_of(questions))
        choices = questions["choices"].take(usable).to_pylist()
        hardware = self.hardware.exact if len(questions) < self._most_exact else self.hardware
        # The largest first, so that each batch fits the memory that the last one freed.
        own = examples.by_regions(np.arange(len(examples)))[rank.index :: rank.count][::-1]
        self.network.eval()
        release_free_memory()
        mine = self._batch_size.run(partial(self._answer, examples, own, choices, hardware, top))
        answers = [[ScoredAnswer(self.manifest.commonest_answer, 0)]] * len(questions)
        for number, ranked in chain.from_iterable(from_every_rank(mine)):
            answers[usable[number]] = ranked
        return answers

    def explain(self, questions: pa.Table, seen: Any, top: int) -> list[Prediction]:
        return self._inspect(questions, seen, top)[0]

    def usage(self, questions: pa.Table, seen: Any) -> Inspection:
        return self._inspect(questions, seen, 1)[1]

    def caveats(
        self, questions: pa.Table, seen: Any, appearances: Mapping[str, bytes]
    ) -> dict[str, Any]:
        examples, manifest = self._examples(questions, seen), self.manifest
        scored = fingerprints(examples, manifest.words, appearances)
        caveats = {
            "features": manifest.extractor.kind,
            **count_overlap(scored, self.model.trained_on),
        }
        if not manifest.knows_its_training:
            caveats["training_data"] = "unknown"
        if manifest.best_epoch and set(questions["split"].to_pylist()) & {"val", "all"}:
            caveats["epoch_chosen_on_val"] = manifest.best_epoch
        if parts := parts_that_saw(questions, manifest.pretrained_parts()):
            caveats["seen_in_pretraining"] = ", ".join(parts)
        if seen.manifest.skipped:
            caveats["skipped_pictures"] = len(seen.manifest.skipped)
            caveats["skipped_questions"] = len(questions) - len(examples)
            caveats["skipped_training_questions"] = manifest.skipped_questions
        return caveats

    def about(self) -> list[str]:
        manifest, shape = self.manifest, dict(leaves(self.network.settings.as_read()))
        facts = [
            shape.pop("name"),
            f"{self._weights:,} weights",
            f"features: {manifest.extractor.kind}",
        ]
        facts += [f"{len(manifest.words) - 2:,} words"] * (not manifest.question_encoder)
        facts += [f"{len(manifest.answers):,} answers"]
        shape["seed"] = manifest.train.get("seed")
        return facts + [f"{key}: {value}" for key, value in shape.items()]

    def _context(self, questions: pa.Table, seen: Any) -> tuple[Sequence[str], list[str]]:
        """The names of the regions' labels, and each question's description."""
        texts = texts_to_read(self.network.settings, questions, seen, self.descriptions)
        return seen.manifest.object_names, texts

    def _tokens(self, questions: pa.Table, seen: Any) -> ImageTokens | None:
        return self.model.tokens_for(questions, self.image_tokens)

    def _inspect(
        self, questions: pa.Table, seen: Any, top: int
    ) -> tuple[list[Prediction], Inspection]:
        names, described = self._context(questions, seen)
        pictures = [seen[image_id] for image_id in questions["image_id"].to_pylist()]
        with self._turn:  # attention is read by hooks, which see every thread's pass
            keep = isinstance(seen, FeatureStore)  # in a workspace, whose cache has them
            states = self.model.states(questions, self._tokens(questions, seen), keep)
            asked = questions["question"].to_pylist()
            return explain(self.model, asked, pictures, names, top, described, states)

    def _examples(self, questions: pa.Table, store: FeatureStore) -> Examples:
        if self._last and self._last[0] is questions:
            return self._last[1]
        self.model.require_extractor_of(store)
        manifest, table = self.manifest, questions.filter(store.has_pictures_of(questions))
        if "token_ids" not in table.column_names:
            asked = table["question"].to_pylist()
            token_ids = encode(asked, manifest.words, manifest.max_tokens, manifest.tokeniser)
            table = with_token_ids(table, token_ids)
        texts = texts_to_read(self.network.settings, table, store, self.descriptions)
        examples = Examples.of(table, store, self.model.reader.read(texts, True) if texts else None)
        require_boxes(self.network.settings, examples)
        states = self.model.states(table, self._tokens(table, store), keep=True)
        examples = replace(examples, states=states)
        if self._last and np.isin(examples.pictures, self._last[1].pictures).all():
            examples = replace(examples, resident=self._last[1].resident)
        self._last = None  # which frees the device's memory
        self._last = questions, examples.resident_if_possible(self.hardware)
        return self._last[1]

    @torch.no_grad()
    def _answer(
        self,
        examples: Examples,
        numbers: np.ndarray,
        choices: list[list[str] | None],
        hardware: Hardware,
        top: int,
        size: int,
    ) -> list[tuple[int, list[ScoredAnswer]]]:
        order = [numbers[start : start + size][::-1] for start in range(0, len(numbers), size)]
        loaded, answers = load_batches(examples, order, hardware), self.manifest.answers
        batches = progress(loaded, f"Answering on {hardware}", "batches", len(order))
        with hardware.autocast():
            logits = (self.network(batch).float() for batch, _ in batches)
            if any(choices):
                ranked = self._among(logits, ([choices[n] for n in some] for some in order), top)
            else:
                ranked, best = [], [self._best(some, top) for some in logits]  # a GPU need not wait
                for ids, scores in best:
                    for own, values in zip(ids.tolist(), scores.tolist(), strict=True):
                        ranked.append(list(map(ScoredAnswer, [answers[n] for n in own], values)))
        return list(zip(chain.from_iterable(order), ranked, strict=True))

    def _best(self, logits: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """Ids and scores [B, top]. Of equal logits the first wins, which topk does not promise."""
        ids = logits.argmax(1, True) if top == 1 else (-logits).argsort(stable=True)[:, :top]
        return ids, self.manifest.scores_of(logits).gather(1, ids)

    def _among(
        self, batches: Iterable[Tensor], candidates: Iterable[list[Any]], top: int
    ) -> Ranked:
        known, ranked = {answer: n for n, answer in enumerate(self.manifest.answers)}, []
        id_of = cache(lambda choice: known.get(normalise(choice), -1))
        for logits, some in zip(batches, candidates, strict=True):
            # A last column stands for the candidates that the model has no answer for.
            logits = torch.nn.functional.pad(logits.cpu(), (0, 1), value=-torch.inf)
            for row, scores, own in zip(
                logits.numpy(), self.manifest.scores_of(logits).numpy(), some, strict=True
            ):
                best = sorted(own or known, key=lambda choice, row=row: -row[id_of(choice)])[:top]
                ranked.append([ScoredAnswer(one, float(scores[id_of(one)])) for one in best])
        return ranked


def fingerprints(
    examples: Examples, words: Sequence[str], appearances: Mapping[str, bytes]
) -> pa.Table:
    keys = [examples.store.content_keys[row] for row in examples.pictures.tolist()]
    rows = examples.token_ids.tolist()
    asked = [" ".join([words[word] for word in token_ids if word != PAD]) for token_ids in rows]
    return fingerprint_texts(keys, asked, appearances)


def require_boxes(settings: ModelSettings, examples: Examples) -> None:
    reason = settings.need_for_boxes
    if reason and len(examples) and not examples.store.at(examples.pictures[0]).width:
        raise InputError(f"{reason}, but the imported features have no boxes")


def workspace_classifier(precision: str = "float32") -> Classifier:
    """Of the model that the `train` stage has written."""
    model = SavedModel.load(Path("data/model"), ModelSettings.read().name)
    described = given_descriptions(model.network.settings)
    return Classifier(model, choose_hardware(precision), described, precision, workspace_tokens())


def workspace_tokens() -> FeatureStore | None:
    """The store that `extract_tokens` has written, if the question encoder needs one."""
    return FeatureStore(IMAGE_TOKENS) if is_written(IMAGE_TOKENS / MANIFEST_FILE) else None
