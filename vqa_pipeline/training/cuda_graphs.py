"""The training step as one CUDA graph for each batch shape, with compiled layers inside.

At batch 64 a GPU spends most of a step waiting for Python to launch its kernels. A graph launches
forward, backward and Adam at once.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from vqa_pipeline.errors import InputError
from vqa_pipeline.models.nn.kernels import Dropout
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.nn.packing import Batch
from vqa_pipeline.runtime.device import Hardware
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.trainer import TrainingStep

Work = Callable[[], Tensor]
Step = Callable[[Batch, Tensor], Tensor]

STEPS_THAT_REPAY_COMPILING = 15_000  # about a minute, at the 4 ms that it saves in each
WARM_UP_STEPS = 11  # what DistributedDataParallel needs before a capture
CHECKED_STEPS, CHECKED_RATE = 3, 1e-5


def fastest_step(
    network: Network, hardware: Hardware, settings: TrainSettings, steps: int
) -> tuple[TrainingStep, Step]:
    """The step, and the quickest way to take it `steps` times on this hardware."""
    if not (hardware.uses_graphs and network.has_static_shapes):
        step = TrainingStep.of_answering(network, hardware, settings)
        return step, step
    # The default stream cannot be captured, and autograd keeps to the stream that it began on.
    torch.cuda.synchronize()
    torch.cuda.set_stream(torch.cuda.Stream())
    step = TrainingStep.of_answering(network, hardware, settings)
    if steps >= STEPS_THAT_REPAY_COMPILING and can_compile(hardware.device):
        compile_layers(network)
    return step, CapturedStep(step, cuda_recorder())


class CapturedStep:
    """Takes the same step, by replaying what `record` saw it do to a batch of the same shape."""

    def __init__(self, step: TrainingStep, record: Callable[[Work], Work]) -> None:
        self.step, self.record = step, record
        self._weights = list(step.network.parameters())
        self.graphs: dict[object, tuple[list[Tensor], Work]] = {}
        self._checked: CapturedStep | None = None  # kept: a memory pool dies with its last graph

    def __call__(self, batch: Batch, targets: Tensor) -> Tensor:
        given = tree_leaves((batch, targets))
        # A graph knows weights by their address, so one that has moved needs a new graph.
        key = (*(tensor.shape for tensor in given), *map(Tensor.data_ptr, self._weights))
        if key not in self.graphs:
            self.graphs[key] = self._capture(*tree_map(torch.clone, (batch, targets)))
        inputs, replay = self.graphs[key]
        for place, tensor in zip(inputs, given, strict=True):
            place.copy_(tensor)
        return replay().clone()

    def _capture(self, batch: Batch, targets: Tensor) -> tuple[list[Tensor], Work]:
        with _undone(self.step):
            for _ in range(WARM_UP_STEPS):
                self.step(batch, targets)
            return tree_leaves((batch, targets)), self.record(lambda: self.step(batch, targets))

    def check(self, batches: Sequence[tuple[Batch, Tensor]]) -> None:
        """Stop unless captured steps do what eager ones do, to within rounding.

        Compiled dropout draws other numbers, so the graphs checked here have none.
        """
        step, hardware = self.step, self.step.hardware
        with _without_dropout(step.network):
            self._checked = CapturedStep(step, self.record)
            captured = _effects(step, self._checked, batches)
            with torch.compiler.set_stance("force_eager"):
                eager = _effects(step, step, batches)
                step.hardware = hardware.exact
                exact = _effects(step, step, batches)
                step.hardware = hardware
        for name, expected in eager.items():
            allowed = 4 * expected.dist(exact[name]) + 0.05 * expected.norm() + 1e-6
            if not captured[name].dist(expected) <= allowed and expected.isfinite().all():
                raise InputError(
                    f"the captured training step differs from the eager one in {name}. "
                    "Set VQA_EAGER=1 to train without it, and please report this"
                )
        print(f"The captured step agrees with the eager one on {len(batches)} batches")


def cuda_recorder() -> Callable[[Work], Work]:
    pool = torch.cuda.graph_pool_handle()  # only one graph runs at a time, so they share memory

    def record(work: Work) -> Work:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        gc.collect()  # freeing another graph during a capture is an error
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            result = work()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay

    return record


def can_compile(device: torch.device) -> bool:
    try:
        torch.compile(torch.cos)(torch.zeros(2, device=device))
    except Exception as error:  # no Triton, no C compiler, no Python headers, too old a GPU
        print(f"torch cannot compile here ({str(error).splitlines()[0]}), so steps are slower")
        return False
    return True


def compile_layers(network: nn.Module, backend: str | Callable[..., object] = "inductor") -> None:
    """Each repeated layer on its own, so that all of a kind share one compiled graph."""
    torch._dynamo.config.optimize_ddp = False  # it would cut that graph up
    torch._dynamo.config.recompile_limit = 32
    for layers in network.children():
        for layer in layers if isinstance(layers, nn.ModuleList) else ():
            layer.compile(backend=backend, fullgraph=True, dynamic=False)


def _effects(
    step: TrainingStep, take: Step, batches: Sequence[tuple[Batch, Tensor]]
) -> dict[str, Tensor]:
    """What some steps from a fresh optimiser would do: their losses, gradients and movement."""
    with _undone(step) as before:
        step.rate.fill_(CHECKED_RATE)
        for name, tensor in step.state.items():
            if name.startswith("adam."):
                tensor.zero_()
        effects = {"the loss": torch.stack([take(*batch) for batch in batches])}
        moved, state = [], step.state
        for name, parameter in step.network.named_parameters():
            # Some biases have no true gradient, and so nothing but rounding to compare.
            if parameter.requires_grad and parameter.dim() > 1:
                effects[f"the gradient of {name}"] = state[f"adam.exp_avg.{name}"].clone()
                moved.append(state[name].dist(before[name]))
        return effects | {"how far the weights move": torch.stack(moved)}


@contextmanager
def _undone(step: TrainingStep) -> Iterator[dict[str, Tensor]]:
    """Steps taken in here leave no trace in the weights, the optimiser or the random state."""
    tensors = step.state | {"rate": step.rate}
    before = {name: tensor.clone() for name, tensor in tensors.items()}
    with torch.random.fork_rng([step.hardware.device] if step.hardware.on_gpu else []):
        yield before
    for name, tensor in tensors.items():
        tensor.copy_(before[name])


@contextmanager
def _without_dropout(network: nn.Module) -> Iterator[None]:
    # Not network.eval(), in which cuDNN's LSTM has no backward pass.
    layers = [layer for layer in network.modules() if isinstance(layer, Dropout)]
    for layer in layers:
        layer.eval()
    yield
    for layer in layers:
        layer.train()
