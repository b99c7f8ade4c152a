"""The network that training starts from: fresh, or carried over from a saved model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vqa_pipeline.console import InputError
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.models.settings import ModelSettings, Sizes
from vqa_pipeline.training.saved_model import SavedModel

# For each name in train.freeze, the modules that it holds.
PARTS = {
    "embedding": ("embedding",),
    "lstm": ("lstm", "project_words"),
    "regions": ("project_regions", "project_boxes"),
    "encoder": ("encoder",),
    "decoder": ("decoder",),
    "pooling": ("pool_words", "pool_regions", "fused_norm"),
    "classifier": ("classifier",),
}


def fresh_network(
    settings: ModelSettings, vectors: Tensor, feature_width: int, answers: int
) -> CrossMemoryModel:
    network = CrossMemoryModel(
        settings, Sizes(len(vectors), vectors.shape[1], feature_width, answers)
    )
    network.embedding.load_state_dict({"weight": vectors})
    return network


def carried_network(
    saved: SavedModel, dropout: float, vectors: Tensor, words: Sequence[str], answers: Sequence[str]
) -> CrossMemoryModel:
    """The saved network under new vocabularies. Rows are matched by their word or answer."""
    card = saved.card
    if vectors.shape[1] != card.sizes.word_width:
        raise InputError(
            f"vocab.width is {vectors.shape[1]}, but the word vectors of train.init_from are "
            f"{card.sizes.word_width} wide"
        )
    settings = ModelSettings.model_validate(card.model | {"dropout": dropout})
    network = fresh_network(settings, vectors, card.sizes.feature_width, len(answers))
    old, new = saved.network.state_dict(), network.state_dict()
    new["classifier.bias"].fill_(old["classifier.bias"].mean())  # as likely as the usual answer
    by_string = {
        "embedding.weight": (card.words, words),
        "classifier.weight": (card.answers, answers),
        "classifier.bias": (card.answers, answers),
    }
    for name, (old_strings, new_strings) in by_string.items():
        rows = {string: row for row, string in enumerate(old_strings)}
        pairs = [(row, rows[string]) for row, string in enumerate(new_strings) if string in rows]
        new_rows, old_rows = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
        new[name][new_rows] = old[name][old_rows]
        old[name] = new[name]
    network.load_state_dict(old)
    print(
        f"Starting from the saved model, and keeping its shape: it knows "
        f"{len(set(words) & set(card.words)):,} of the {len(words):,} words and "
        f"{len(set(answers) & set(card.answers)):,} of the {len(answers):,} answers"
    )
    return network


def freeze(network: CrossMemoryModel, parts: Sequence[str]) -> None:
    held = {module for part in parts for module in PARTS[part]}
    for name, parameter in network.named_parameters():
        parameter.requires_grad = name.partition(".")[0] not in held
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("train.freeze names every part, which leaves nothing to train")
