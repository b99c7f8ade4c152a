"""The one trainer: a step of optimisation, and epochs that continue after an interruption."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from vqa_pipeline.io.files import write_bytes
from vqa_pipeline.io.progress import progress
from vqa_pipeline.runtime.checkpoints import Checkpoint, optimiser_state, seed_step
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.runtime.distributed import Rank, from_every_rank
from vqa_pipeline.training.settings import Optimisation, TrainSettings

Loss = Callable[[Tensor, Tensor], Tensor]


def sigmoid_loss(logits: Tensor, scores: Tensor) -> Tensor:
    """Binary cross-entropy, summed over answers and questions."""
    return functional.binary_cross_entropy_with_logits(logits, scores, reduction="sum")


def softmax_loss(logits: Tensor, scores: Tensor) -> Tensor:
    """Cross-entropy with the scores as shares, which has the gradient of their KL divergence."""
    shares = scores / scores.sum(1, keepdim=True).clamp(min=1)
    return -(shares * logits.log_softmax(1)).sum()


def smoothed(loss: Loss, share: float) -> Loss:
    """That share of each question's scores is spread evenly over all answers."""
    return lambda logits, scores: loss(logits, scores.lerp(scores.mean(1, keepdim=True), share))


class TrainingStep:
    """`loss` is the sum of so many `terms`, over all ranks."""

    def __init__(
        self, network: nn.Module, hardware: Hardware, settings: Optimisation, loss: Loss, terms: int
    ) -> None:
        self.network, self.hardware = hardware.place(network), hardware
        self.loss, self.terms, self.ranks = loss, terms, Rank.current().count
        self.longest_gradient = settings.clip and settings.clip * terms
        self.shared = network
        if self.ranks > 1:
            may_skip = not getattr(network, "has_static_shapes", True)
            self.shared = DistributedDataParallel(network, find_unused_parameters=may_skip)
        self.rate = torch.zeros((), device=hardware.device)  # so that a graph sees it change
        self.weights = [tensor for tensor in network.parameters() if tensor.requires_grad]
        self.optimiser = self._optimiser(settings)
        self._moments = optimiser_state(network, self.optimiser)

    @property
    def state(self) -> dict[str, Tensor]:
        """Every tensor that a step changes. It is never kept, since a network can move its own."""
        return dict(self.network.state_dict()) | self._moments

    @classmethod
    def of_answering(cls, network: nn.Module, hardware: Hardware, settings: TrainSettings) -> Self:
        loss: Loss = sigmoid_loss if settings.loss == "sigmoid" else softmax_loss
        loss = smoothed(loss, settings.label_smoothing) if settings.label_smoothing else loss
        return cls(network, hardware, settings, loss, settings.batch_size)

    def __call__(self, batch: object, targets: Tensor) -> Tensor:
        """Returns this rank's loss as a tensor, because reading it would stall a GPU."""
        with self.hardware.autocast():
            logits = self.shared(batch)
        loss = self.loss(logits.float(), targets)
        (loss * self.ranks).backward()  # the ranks' gradients are averaged, and we want their sum
        if self.longest_gradient:
            nn.utils.clip_grad_norm_(self.weights, self.longest_gradient)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach()

    def _optimiser(self, settings: Optimisation) -> torch.optim.Optimizer:
        # Decay would wipe out the vector of every word that training seldom meets.
        tables = {
            layer.weight for layer in self.network.modules() if isinstance(layer, nn.Embedding)
        }
        decay = settings.weight_decay * self.terms
        groups: list[dict[str, Any]] = [
            {"params": [w for w in self.weights if w not in tables], "weight_decay": decay},
            {"params": [w for w in self.weights if w in tables]},
        ]
        options: dict[str, Any] = {"lr": self.rate}
        if settings.optimiser == "sgd":
            return torch.optim.SGD(groups, fused=True, **options)
        options |= {"betas": tuple(settings.betas), "eps": 1e-9, "capturable": self.hardware.on_gpu}
        if settings.optimiser == "adamax":
            return torch.optim.Adamax(groups, **options)
        return torch.optim.Adam(groups, fused=True, **options)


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
    patience: int | None = None  # epochs with no better val_accuracy, after which the best is kept

    def run(self, validate: Callable[[], dict[str, float]], section: str) -> Curve:
        """Train in place. A row has an epoch's rate, its mean loss, and what `validate` gave."""
        settings, checkpoint = self.settings, self.checkpoint
        at = checkpoint.restore(self._state, Position) or Position()
        if done := len(at.curve) * self.steps + at.steps:
            print(f"Continuing after step {done:,} of {settings.epochs * self.steps:,}")
        try:
            while not self._is_over(at.curve):
                epoch = len(at.curve) + 1
                self._finish(epoch, at)
                rate, loss = float(f"{settings.rate_in(epoch):.6g}"), self._mean_loss(at)
                with torch.compiler.set_stance("force_eager"):  # its shapes are all different
                    scores = validate()
                for name, score in scores.items():
                    print(f"Epoch {epoch}: loss {loss:.3f}, {name.replace('_', ' ')} {score:.2f}")
                row = {"epoch": epoch, "learning_rate": rate, "loss": round(loss, 4)}
                at = Position([*at.curve, row | scores])
                if self.patience and best_epoch(at.curve) == epoch:
                    for name, tensor in self.step.network.state_dict().items():
                        self._best[name].copy_(tensor)
                if Rank.current().index == 0 and (checkpoint.is_due() or self._is_over(at.curve)):
                    checkpoint.save(self._state, at)
        except FloatingPointError:
            raise checkpoint.not_finite(f"{section}.learning_rate") from None
        if self.patience:
            self.step.network.load_state_dict(self._best)
            print(f"Epoch {best_epoch(at.curve)} is kept, as the best on val")
        return at.curve

    @cached_property
    def _best(self) -> dict[str, Tensor]:
        weights = self.step.network.state_dict() if self.patience else {}
        return {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

    @property
    def _state(self) -> dict[str, Tensor]:
        return self.step.state | {f"best.{name}": tensor for name, tensor in self._best.items()}

    def _is_over(self, curve: Curve) -> bool:
        scores = [row["val_accuracy"] for row in curve] if self.patience else []
        is_stuck = scores and len(scores) - 1 - scores.index(max(scores)) == self.patience
        return len(curve) >= self.settings.epochs or bool(is_stuck)

    def _finish(self, epoch: int, at: Position) -> None:
        step, device, rank = self.step, self.step.hardware.device, Rank.current().index
        step.network.train()
        title, losses = f"Epoch {epoch}/{self.settings.epochs}", []
        with progress(self.batches(epoch, at.steps), title, "batches", self.steps, at.steps) as bar:
            for batch, targets in bar:
                step.rate.fill_(self.settings.rate_in(epoch, (at.steps + 0.5) / self.steps))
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
                    self.checkpoint.save(self._state, at)

    def _mean_loss(self, at: Position) -> float:
        return at.loss / (at.steps * self.step.terms)


def best_epoch(curve: Curve) -> int:
    """Of equals the last, which has learned the most."""
    return int(max(reversed(curve), key=lambda row: row["val_accuracy"])["epoch"])


def epoch_order(examples: int, settings: Optimisation, epoch: int) -> np.ndarray:
    """[batches, batch size] examples' numbers. As in MCAN, a last partial batch is left out."""
    size = min(settings.batch_size, examples)
    shuffled = np.random.default_rng([settings.seed, epoch]).permutation(examples)
    return shuffled[: examples - examples % size].reshape(-1, size)


def write_curve(path: Path, curve: Curve, score: str) -> None:
    frame = pd.DataFrame(curve, columns=["epoch", "learning_rate", "loss", score])
    write_bytes(path, frame.to_csv(index=False).encode())
