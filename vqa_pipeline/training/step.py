"""One step of MCAN's optimisation: summed binary cross-entropy, and Adam."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.hardware import Hardware
from vqa_pipeline.models.packing import Batch


class TrainingStep:
    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self.network, self.hardware = network, hardware
        self.optimiser = torch.optim.Adam(
            network.parameters(), betas=(0.9, 0.98), eps=1e-9, fused=True
        )

    def set_rate(self, rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = rate

    def __call__(self, batch: Batch, targets: Tensor) -> Tensor:
        """Returns the batch's loss as a tensor, because reading it would stall a GPU."""
        with self.hardware.autocast():
            logits = self.network(batch)
        loss = functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="sum")
        loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach()
