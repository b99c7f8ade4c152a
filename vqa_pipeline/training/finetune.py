"""The network that training starts from: fresh, or carried over from a saved model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from vqa_pipeline.errors import InputError
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom import CustomModel
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.settings import FREE_IN_FINE_TUNING, ModelSettings, Sizes

# For each name in train.freeze, the modules that it holds.
PARTS = {
    "embedding": ("embedding",),
    "lstm": ("lstm", "rnn", "project_words"),
    "regions": ("regions", "project_regions", "project_boxes"),
    "encoder": ("encoder",),
    "decoder": ("decoder",),
    "pooling": ("pool_words", "pool_regions", "fused_norm"),
    "classifier": ("classifier", "meanings"),
}


@dataclass(frozen=True)
class Vocabularies:
    words: list[str]
    vectors: Tensor  # [words, width]
    answers: list[str]
    description_words: list[str] = field(default_factory=list)
    answer_embeddings: Tensor | None = None  # [answers, feature width]

    def resized(self, sizes: Sizes) -> Sizes:
        (words, width), described = self.vectors.shape, len(self.description_words)
        return replace(
            sizes,
            words=words,
            word_width=width,
            answers=len(self.answers),
            description_words=described,
            embeds_answers=self.answer_embeddings is not None,
        )


def transfer_settings(saved: SavedModel, given: ModelSettings) -> ModelSettings:
    own = saved.network.settings
    own.require_same_kind(given)
    free = given.model_dump(include=FREE_IN_FINE_TUNING | ({"name"} if own.is_custom else set()))
    return own.model_copy(update=free)


def transfer_network(saved: SavedModel, settings: ModelSettings, new: Vocabularies) -> Network:
    """The saved network under new vocabularies. Rows are matched by their word or answer."""
    manifest = saved.manifest
    manifest.require_word_width(new.vectors.shape[1])
    if isinstance(saved.network, CustomModel):
        if (new.words, new.answers) != (manifest.words, manifest.answers):
            raise InputError("train.init_from is your own model, so its vocabularies cannot change")
        saved.network.settings = settings
        return saved.network
    network = build_network(settings, new.resized(manifest.sizes), new.vectors)
    old, fresh = saved.network.state_dict(), network.state_dict()
    fresh["classifier.bias"].fill_(old["classifier.bias"].mean())  # as likely as the usual answer
    by_string = {
        "embedding": (manifest.words, new.words),
        "description.embedding": (manifest.description_words, new.description_words),
        "classifier": (manifest.answers, new.answers),
    }
    if manifest.question_encoder:  # its `embedding` holds statistics, and no row for each word
        del by_string["embedding"]
    if "meanings.answers" in fresh:
        old["meanings.answers"] = fresh["meanings.answers"]
    if "classifier.gain" in old:  # the norm is of all rows, so the gain goes into them
        weight = old["classifier.weight"]
        old["classifier.weight"] = weight * old["classifier.gain"] / weight.norm()
    for name, tensor in fresh.items():
        if tensor.dim() and (strings := by_string.get(name.rpartition(".")[0])):
            _transfer_rows(old[name], tensor, *strings)
            old[name] = tensor
    if "classifier.gain" in old:
        old["classifier.gain"] = old["classifier.weight"].norm()
    network.load_state_dict(old)
    print(
        f"Starting from the saved model, and keeping its shape: it knows "
        f"{len(set(new.words) & set(manifest.words)):,} of the {len(new.words):,} words and "
        f"{len(set(new.answers) & set(manifest.answers)):,} of the {len(new.answers):,} answers"
    )
    return network


def _transfer_rows(old: Tensor, new: Tensor, before: Sequence[str], now: Sequence[str]) -> None:
    rows = {string: row for row, string in enumerate(before)}
    pairs = [(row, rows[string]) for row, string in enumerate(now) if string in rows]
    new_rows, old_rows = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
    new[new_rows] = old[old_rows]


def freeze(network: Network, parts: Sequence[str]) -> None:
    modules = network.module if isinstance(network, CustomModel) else network
    for part in parts:
        held = [w for name, w in modules.named_parameters() if name.split(".")[0] in PARTS[part]]
        is_frozen_already = network.sizes.state_width and part in ("embedding", "lstm")
        if not (held or is_frozen_already):
            raise InputError(f"train.freeze names {part}, which {network.settings.name} has not")
        for weights in held:
            weights.requires_grad = False
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("train.freeze names every part, which leaves nothing to train")
