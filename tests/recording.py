"""A CUDA graph's stand-in on a CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from vqa_pipeline.models.nn import kernels
from vqa_pipeline.training.cuda_graphs import CapturedStep
from vqa_pipeline.training.trainer import TrainingStep


class Recording(TorchDispatchMode):
    """A graph as CUDA keeps one: kernels and their memory, without the Python around them."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        assert "local_scalar" not in str(kernel), "a capture cannot read a value"
        assert "nonzero" not in str(kernel), "a capture cannot have a shape that depends on values"
        result = kernel(*args, **kwargs or {})
        if "profiler" not in str(kernel):
            # Aliases keep the memory, and the shape that it had, without holding the tensor itself.
            kept = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))
            self.calls.append((kernel, *kept))
        return result


def record(work):
    with Recording() as recording:
        result = work()

    @torch.no_grad()
    def replay():
        for kernel, args, kwargs, outputs in recording.calls:
            if kernel.is_view or torch.Tag.inplace_view in kernel.tags or "empty" in str(kernel):
                continue
            for place, value in zip(
                *map(tree_leaves, (outputs, kernel(*args, **kwargs))), strict=True
            ):
                if place is not None and place.data_ptr() != value.data_ptr():
                    place.copy_(value)
        return result

    return replay


def use_the_gpus_kernels(monkeypatch):
    monkeypatch.setattr(kernels, "_is_eager_cpu", lambda _: False)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM has a hidden workspace


def recorded_step(network, hardware, settings, _):
    """In the place of `fastest_step`."""
    step = TrainingStep.of_answering(network, hardware, settings)
    return step, CapturedStep(step, record) if network.has_static_shapes else step
