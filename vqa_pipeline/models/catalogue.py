"""What each model declares, which is all that the rest of the package knows of it.

A new model is a file with a Network, and an entry in MODELS. Nothing here loads torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from vqa_pipeline.models.settings import ModelSettings

MCAN = {"question_slots": 0, "region_slots": 0, "levels": "last"}
FIXED = {"mcan": MCAN}  # values that a name stands for, whatever the section says
FROZEN = " standardise input_dropout"  # for whatever reads features or states


@dataclass(frozen=True)
class Declaration:
    network: str  # as MODULE:CLASS in this folder
    parameters: str  # the keys of the `model` section that can change it
    needs_boxes: str | None = None  # why, in an error's words
    text: Literal["description", "question"] | None = None  # what it is given as `Batch.text`
    text_tokens: int = 512
    pools_text: bool = False  # into one row, the mean of the tokens'


def _words(settings: "ModelSettings") -> str:
    """For whatever reads the question word by word."""
    return " question_encoder" + f" question_image_size{FROZEN}" * bool(settings.question_encoder)


def _usual(settings: "ModelSettings", others: str) -> str:
    return f"dropout fused_width box_geometry {others}{FROZEN}{_words(settings)}"


def _transformer(settings: "ModelSettings", others: str = "") -> Declaration:
    layers = "width heads encoder_layers decoder_layers feed_forward_width pool_width"
    own = f"{layers} answer_embeddings {others}" + " lstm_width" * (not settings.question_encoder)
    return Declaration("cross_memory:CrossMemoryModel", _usual(settings, own))


def _rada(settings: "ModelSettings") -> Declaration:
    own = settings.rada
    has_product = (own.spatial and own.semantic) or (own.entities and own.relations)
    return Declaration(
        "rada:Rada",
        "dropout fused_width width heads lstm_width pool_width classifier_dropout "
        "rada.spatial rada.semantic rada.entities rada.relations rada.guided"
        + _words(settings)
        + f" box_geometry{FROZEN}" * own.spatial
        + " text_encoder descriptions rada.description_tokens" * own.semantic
        + " rada.rank" * has_product,
        "model.rada.spatial is true" if own.spatial else None,
        "description" if own.semantic else None,
        own.description_tokens,
    )


def _joint(settings: "ModelSettings") -> Declaration:
    own = settings.joint
    question = None if own.inputs == "picture" else own.question
    return Declaration(
        "joint:Joint",
        "dropout fused_width width classifier_dropout joint.inputs"
        + f" box_geometry{FROZEN}" * (own.inputs != "question")
        + _words(settings) * (question == "lstm")
        + " joint.fusion" * (own.inputs == "both")
        + " joint.question" * bool(question)
        + " lstm_width" * (question in ("lstm", "gru"))
        + " text_encoder" * (question in ("mean", "gru")),
        text="question" if question in ("mean", "gru") else None,
        pools_text=question == "mean",
    )


MODELS: dict[str, Callable[["ModelSettings"], Declaration]] = {
    "cross_memory": lambda settings: _transformer(settings, "question_slots region_slots levels"),
    "mcan": _transformer,
    "rada": _rada,
    "joint": _joint,
    "butd": lambda settings: Declaration(
        "butd:Butd", _usual(settings, "width lstm_width classifier_dropout butd.variant")
    ),
    "mfh": lambda settings: Declaration(
        "mfh:Mfh", _usual(settings, "lstm_width pool_width mfh.factors mfh.glimpses")
    ),
    "ban": lambda settings: Declaration(
        "ban:Ban",
        _usual(settings, "width classifier_dropout ban.glimpses ban.counting"),
        "model.ban.counting is true" if settings.ban.counting else None,
    ),
    "counter": lambda settings: Declaration(
        "counter:Counter", _usual(settings, "width lstm_width"), "model.name is counter"
    ),
}
CUSTOM = Declaration("custom:CustomModel", "options")
