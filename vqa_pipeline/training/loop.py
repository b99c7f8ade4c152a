"""The training loop."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from vqa_pipeline.checkpoints import Checkpoint, seed_step
from vqa_pipeline.console import InputError, progress
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.models.packing import Batch
from vqa_pipeline.ranks import Rank
from vqa_pipeline.training.batches import Examples, Targets, load_batches
from vqa_pipeline.training.capture import CHECKED_STEPS, CapturedStep, fastest_step
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.shapes import Shape, room_needed, static_shapes
from vqa_pipeline.training.together import from_every_rank

# Reading the loss makes a GPU wait.
STEPS_BETWEEN_CHECKS = {"cpu": 1, "cuda": 50}


class Position(msgspec.Struct):
    """How far training has come. Data order, rate and random numbers all follow from it."""

    curve: list[dict[str, int | float]] = []  # a row for each finished epoch
    steps: int = 0  # taken in the next one
    loss: float = 0  # summed over those


def train(
    network: nn.Module,
    examples: Examples,
    targets: Targets,
    settings: TrainSettings,
    hardware: Hardware,
    validate: Callable[[], float] | None,
    checkpoint: Checkpoint,
) -> list[dict[str, int | float]]:
    """Train in place. Returns each epoch's rate, loss for one question, and validation accuracy."""
    rank, (steps, size) = Rank.current(), epoch_order(len(examples), settings, 1).shape
    if size < rank.count:
        raise InputError(f"a batch of {size} questions cannot be shared by {rank.count} processes")
    step, take = fastest_step(network.train(), hardware, settings.epochs * steps)
    examples = examples.resident_if_possible(hardware)
    shapes = plan_shapes(examples, settings, rank.count) if isinstance(take, CapturedStep) else []

    def batches(epoch: int, start: int) -> Iterator[tuple[Batch, Tensor]]:
        order = shares(examples, settings, epoch, rank.count)[rank.index]
        static = shapes[(epoch - 1) * steps + start : epoch * steps]
        return load_batches(examples, list(order[start:]), hardware, targets, static)

    def run_epoch(epoch: int) -> None:
        network.train()
        step.rate.fill_(settings.rate_in(epoch))
        title, losses = f"Epoch {epoch}/{settings.epochs}", []
        with progress(batches(epoch, at.steps), title, "batches", steps, at.steps) as bar:
            for batch, scores in bar:
                seed_step(hardware.device, settings.seed, epoch, at.steps, rank.index)
                losses.append(take(batch, scores))
                at.steps += 1
                if at.steps % STEPS_BETWEEN_CHECKS[hardware.device.type] and at.steps < steps:
                    continue
                at.loss += sum(from_every_rank(torch.stack(losses).sum().item()))
                losses.clear()
                if not math.isfinite(at.loss):
                    raise FloatingPointError
                bar.set_postfix(loss=f"{at.loss / (at.steps * size):.3f}", refresh=False)
                if rank.index == 0 and checkpoint.is_due():
                    checkpoint.save(step.state, at)

    at = checkpoint.restore(step.state, Position) or Position()
    if done := len(at.curve) * steps + at.steps:
        print(f"Continuing after step {done:,} of {settings.epochs * steps:,}")
    try:
        if isinstance(take, CapturedStep):
            take.check(list(islice(batches(1, 0), CHECKED_STEPS)))
        for epoch in range(len(at.curve) + 1, settings.epochs + 1):
            run_epoch(epoch)
            rate, loss = float(f"{settings.rate_in(epoch):.6g}"), at.loss / (steps * size)
            row = {"epoch": epoch, "learning_rate": rate, "loss": round(loss, 4)}
            if validate:
                with torch.compiler.set_stance("force_eager"):  # its shapes are all different
                    row["val_accuracy"] = validate()
                print(f"Epoch {epoch}: loss {loss:.3f}, val accuracy {row['val_accuracy']:.2f}")
            at = Position([*at.curve, row])
            if rank.index == 0 and (checkpoint.is_due() or epoch == settings.epochs):
                checkpoint.save(step.state, at)
    except FloatingPointError:
        raise checkpoint.not_finite("train.learning_rate") from None
    except torch.OutOfMemoryError:
        raise InputError(
            "the GPU ran out of memory; set VQA_EAGER=1, lower train.batch_size, or share each "
            "batch among more GPUs with VQA_LAUNCHER"
        ) from None
    return at.curve


def epoch_order(questions: int, settings: TrainSettings, epoch: int) -> np.ndarray:
    """[batches, batch size] question numbers. As in MCAN, a last partial batch is left out."""
    size = min(settings.batch_size, questions)
    shuffled = np.random.default_rng([settings.seed, epoch]).permutation(questions)
    return shuffled[: questions - questions % size].reshape(-1, size)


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
