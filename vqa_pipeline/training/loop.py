"""The one training loop of every answering model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from vqa_pipeline.batching.loader import Examples, Targets, load_batches
from vqa_pipeline.batching.shapes import Shape, room_needed, static_shapes
from vqa_pipeline.errors import InputError
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.nn.packing import Batch
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.runtime.distributed import Rank
from vqa_pipeline.training.cuda_graphs import CHECKED_STEPS, CapturedStep, fastest_step
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.trainer import Curve, Epochs, epoch_order


def train(
    network: Network,
    examples: Examples,
    targets: Targets,
    settings: TrainSettings,
    hardware: Hardware,
    validate: Callable[[], float] | None,
    checkpoint: Checkpoint,
) -> Curve:
    """Train in place. Returns each epoch's rate, loss for one question, and validation accuracy."""
    rank, (steps, size) = Rank.current(), epoch_order(len(examples), settings, 1).shape
    least = 1 + any(isinstance(layer, nn.BatchNorm1d) for layer in network.modules())
    if size < least * rank.count:
        raise InputError(
            f"a batch of {size} questions is too small: {network.settings.name} needs {least} "
            f"in each of {rank.count} processes"
        )
    settings = settings.model_copy(update={"batch_size": size})
    step, take = fastest_step(network.train(), hardware, settings, settings.epochs * steps)
    examples = examples.resident_if_possible(hardware)
    shapes = plan_shapes(examples, settings, rank.count) if isinstance(take, CapturedStep) else []
    if shapes and examples.texts:
        examples = replace(examples, texts=examples.texts.with_static_places())

    def batches(epoch: int, start: int) -> Iterator[tuple[Batch, Tensor]]:
        order = shares(examples, settings, epoch, rank.count)[rank.index]
        static = shapes[(epoch - 1) * steps + start : epoch * steps]
        return load_batches(examples, list(order[start:]), hardware, targets, static)

    try:
        if isinstance(take, CapturedStep):
            take.check(list(islice(batches(1, 0), CHECKED_STEPS)))
        patience = settings.patience if validate else None
        if patience != settings.patience:
            print("No val split is held out, so the last epoch is kept whatever train.patience is")
        epochs = Epochs(step, take, settings, steps, batches, checkpoint, patience)
        return epochs.run(lambda: {"val_accuracy": validate()} if validate else {}, "train")
    except torch.OutOfMemoryError:
        raise InputError(
            "the GPU ran out of memory; set VQA_EAGER=1, lower train.batch_size, or share each "
            "batch among more GPUs with VQA_LAUNCHER"
        ) from None


def shares(examples: Examples, settings: TrainSettings, epoch: int, ranks: int) -> list[np.ndarray]:
    """Each rank's part of every batch. Dealt out by number of regions, they are equal work."""
    order = examples.by_regions(epoch_order(len(examples), settings, epoch))
    return [order[:, index::ranks] for index in range(ranks)]


def plan_shapes(examples: Examples, settings: TrainSettings, ranks: int) -> list[Shape]:
    """A static shape for every step. All ranks share it, since they must replay the same graph."""
    needed = [
        np.max([room_needed(*examples.counts(part)) for part in parts], axis=0)
        for parts in (shares(examples, settings, n + 1, ranks) for n in range(settings.epochs))
    ]
    return static_shapes(np.concatenate(needed))
