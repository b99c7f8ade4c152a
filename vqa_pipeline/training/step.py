"""One step of MCAN's optimisation: summed binary cross-entropy, and Adam."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from vqa_pipeline.checkpoints import training_state
from vqa_pipeline.hardware import Hardware
from vqa_pipeline.models.packing import Batch
from vqa_pipeline.ranks import Rank


class TrainingStep:
    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self.network, self.hardware = network.to(hardware.device), hardware
        self.ranks = Rank.current().count
        self.shared = DistributedDataParallel(network) if self.ranks > 1 else network
        self.rate = torch.zeros(
            (), device=hardware.device
        )  # a tensor, so that a graph sees it change
        self.optimiser = torch.optim.Adam(
            network.parameters(),
            self.rate,
            betas=(0.9, 0.98),
            eps=1e-9,
            fused=True,
            capturable=hardware.on_gpu,
        )
        self.state = training_state(network, self.optimiser)

    def __call__(self, batch: Batch, targets: Tensor) -> Tensor:
        """Returns this rank's loss as a tensor, because reading it would stall a GPU."""
        with self.hardware.autocast():
            logits = self.shared(batch)
        loss = functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="sum")
        (loss * self.ranks).backward()  # the ranks' gradients are averaged, and we want their sum
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach()
