"""Training the captioner: eq. 12, the mean negative log-likelihood of a word, plus L2."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from vqa_pipeline.captioning.examples import CaptionExamples
from vqa_pipeline.captioning.mrnn import CaptionBatch, MultimodalRnn
from vqa_pipeline.captioning.settings import CaptionTraining
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.training.trainer import Curve, Epochs, TrainingStep, epoch_order

LARGEST_EXPONENT = 700  # that a float's exp survives


def caption_step(
    network: MultimodalRnn, hardware: Hardware, settings: CaptionTraining
) -> TrainingStep:
    return TrainingStep(network, hardware, settings, functional.cross_entropy, terms=1)


def train_captioner(
    network: MultimodalRnn,
    examples: CaptionExamples,
    val: CaptionExamples | None,
    settings: CaptionTraining,
    hardware: Hardware,
    checkpoint: Checkpoint,
) -> Curve:
    """In place. A batch is as many pictures as have `batch_size` captions on average."""
    step, pictures = caption_step(network, hardware, settings), len(examples.pictures)
    captions = sum(map(len, examples.captions))
    size = min(max(1, round(settings.batch_size * pictures / captions)), pictures)
    examples = examples.with_vectors_if_fixed(network.picture, hardware)
    val = val and val.with_vectors_if_fixed(network.picture, hardware)

    def batches(epoch: int, start: int) -> Iterator[tuple[CaptionBatch, Tensor]]:
        order = epoch_order(pictures, settings.model_copy(update={"batch_size": size}), epoch)
        return (examples.batch(numbers, hardware.device) for numbers in order[start:])

    def validate() -> dict[str, float]:
        return {"val_perplexity": perplexity(network, val, hardware)} if val else {}

    epochs = Epochs(step, step, settings, pictures // size, batches, checkpoint)
    return epochs.run(validate, "captioner.train")


@torch.no_grad()
def perplexity(network: MultimodalRnn, examples: CaptionExamples, hardware: Hardware) -> float:
    """Eq. 11 over all words together. A caption's end counts as one, as does an unknown word."""
    network.eval()
    total, words = 0.0, 0
    for numbers in examples.in_order():
        batch, successors = examples.batch(numbers, hardware.device)
        with hardware.autocast():
            logits = network(batch)
        total += functional.cross_entropy(logits.float(), successors, reduction="sum").item()
        words += len(successors)
    return round(math.exp(min(total / words, LARGEST_EXPONENT)), 3)
