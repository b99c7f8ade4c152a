"""One step of optimisation."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from vqa_pipeline.checkpoints import optimiser_state
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.ranks import Rank
from vqa_pipeline.training.settings import Optimisation, TrainSettings

Loss = Callable[[Tensor, Tensor], Tensor]


def sigmoid_loss(logits: Tensor, scores: Tensor) -> Tensor:
    """Binary cross-entropy, summed over answers and questions."""
    return functional.binary_cross_entropy_with_logits(logits, scores, reduction="sum")


def softmax_loss(logits: Tensor, scores: Tensor) -> Tensor:
    """Cross-entropy with the scores as shares, which has the gradient of their KL divergence."""
    shares = scores / scores.sum(1, keepdim=True).clamp(min=1)
    return -(shares * logits.log_softmax(1)).sum()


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
        loss = sigmoid_loss if settings.loss == "sigmoid" else softmax_loss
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
