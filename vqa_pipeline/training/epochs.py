"""The epochs of a training, which continue from a checkpoint wherever they were interrupted."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import torch
from torch import Tensor

from vqa_pipeline.checkpoints import Checkpoint, seed_step
from vqa_pipeline.console import progress
from vqa_pipeline.ranks import Rank
from vqa_pipeline.training.settings import Optimisation
from vqa_pipeline.training.step import TrainingStep
from vqa_pipeline.training.together import from_every_rank

Curve = list[dict[str, int | float]]  # a row for each finished epoch

# Reading the loss makes a GPU wait.
STEPS_BETWEEN_CHECKS = {"cpu": 1, "cuda": 50}


class Position(msgspec.Struct):
    """How far training has come. Data order, rate and random numbers all follow from it."""

    curve: Curve = []
    steps: int = 0  # taken in the next epoch
    loss: float = 0  # summed over those


@dataclass(frozen=True)
class Epochs:
    step: TrainingStep
    take: Callable[[Any, Tensor], Tensor]  # the step, or a quicker way to take it
    settings: Optimisation
    steps: int  # in an epoch
    batches: Callable[[int, int], Iterable[tuple[Any, Tensor]]]  # of an epoch, from a step on
    checkpoint: Checkpoint

    def run(self, validate: Callable[[], dict[str, float]], section: str) -> Curve:
        """Train in place. A row has an epoch's rate, its mean loss, and what `validate` gave."""
        settings, checkpoint = self.settings, self.checkpoint
        at = checkpoint.restore(self.step.state, Position) or Position()
        if done := len(at.curve) * self.steps + at.steps:
            print(f"Continuing after step {done:,} of {settings.epochs * self.steps:,}")
        try:
            for epoch in range(len(at.curve) + 1, settings.epochs + 1):
                self._finish(epoch, at)
                rate, loss = float(f"{settings.rate_in(epoch):.6g}"), self._mean_loss(at)
                with torch.compiler.set_stance("force_eager"):  # its shapes are all different
                    scores = validate()
                for name, score in scores.items():
                    print(f"Epoch {epoch}: loss {loss:.3f}, {name.replace('_', ' ')} {score:.2f}")
                row = {"epoch": epoch, "learning_rate": rate, "loss": round(loss, 4)}
                at = Position([*at.curve, row | scores])
                if Rank.current().index == 0 and (checkpoint.is_due() or epoch == settings.epochs):
                    checkpoint.save(self.step.state, at)
        except FloatingPointError:
            raise checkpoint.not_finite(f"{section}.learning_rate") from None
        return at.curve

    def _finish(self, epoch: int, at: Position) -> None:
        step, device, rank = self.step, self.step.hardware.device, Rank.current().index
        step.network.train()
        step.rate.fill_(self.settings.rate_in(epoch))
        title, losses = f"Epoch {epoch}/{self.settings.epochs}", []
        with progress(self.batches(epoch, at.steps), title, "batches", self.steps, at.steps) as bar:
            for batch, targets in bar:
                seed_step(device, self.settings.seed, epoch, at.steps, rank)
                losses.append(self.take(batch, targets))
                at.steps += 1
                if at.steps % STEPS_BETWEEN_CHECKS[device.type] and at.steps < self.steps:
                    continue
                at.loss += sum(from_every_rank(torch.stack(losses).sum().item()))
                losses.clear()
                if not math.isfinite(at.loss):
                    raise FloatingPointError
                bar.set_postfix(loss=f"{self._mean_loss(at):.3f}", refresh=False)
                if rank == 0 and self.checkpoint.is_due():
                    self.checkpoint.save(step.state, at)

    def _mean_loss(self, at: Position) -> float:
        return at.loss / (at.steps * self.step.terms)
