"""The training loop."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from vqa_pipeline.console import InputError, progress
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.training.batches import Examples, Targets, load_batches
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.step import TrainingStep

STEPS_BETWEEN_CHECKS = 50


def train(
    network: nn.Module,
    examples: Examples,
    targets: Targets,
    settings: TrainSettings,
    hardware: Hardware,
    validate: Callable[[], float] | None,
) -> list[dict[str, float]]:
    """Train in place. Returns each epoch's rate, loss for one question, and validation accuracy."""
    step = TrainingStep(network.to(hardware.device), hardware)
    curve = []
    for epoch in range(1, settings.epochs + 1):
        network.train()
        step.set_rate(settings.rate_in(epoch))
        order = epoch_order(len(examples), settings, epoch)
        batches = load_batches(examples, list(order), hardware, targets)
        total = torch.zeros((), dtype=torch.float64, device=hardware.device)
        with progress(batches, f"Epoch {epoch}/{settings.epochs}", "batches", len(order)) as bar:
            for done, (batch, scores) in enumerate(bar, start=1):
                total += step(batch, scores)
                if done % STEPS_BETWEEN_CHECKS == 0 or done == len(order):
                    loss = total.item() / (done * order.shape[1])
                    if not math.isfinite(loss):
                        raise InputError(
                            f"the loss is not finite in epoch {epoch}; lower train.learning_rate"
                        )
                    bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        rate = float(f"{settings.rate_in(epoch):.6g}")
        curve.append({"epoch": epoch, "learning_rate": rate, "loss": round(loss, 4)})
        if validate:
            curve[-1]["val_accuracy"] = validate()
            print(f"Epoch {epoch}: loss {loss:.3f}, val accuracy {curve[-1]['val_accuracy']:.2f}")
    return curve


def epoch_order(questions: int, settings: TrainSettings, epoch: int) -> np.ndarray:
    """[batches, batch size] question numbers. As in MCAN, a last partial batch is left out."""
    size = min(settings.batch_size, questions)
    shuffled = np.random.default_rng([settings.seed, epoch]).permutation(questions)
    return shuffled[: questions - questions % size].reshape(-1, size)
