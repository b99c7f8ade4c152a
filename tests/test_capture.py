"""The GPU's path, as far as a CPU can run it: static shapes, resident features, graphs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.workload import Workload
from tests.recording import record, recorded_step, use_the_gpus_kernels
from tests.test_model import small_model
from vqa_pipeline.batching.loader import load_batches
from vqa_pipeline.batching.shapes import room_needed, static_shapes
from vqa_pipeline.batching.texts import Texts
from vqa_pipeline.errors import InputError
from vqa_pipeline.models.settings import NAMES
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.checkpoints import Checkpoint, seed_step
from vqa_pipeline.runtime.device import AdaptiveBatchSize, choose_hardware
from vqa_pipeline.training import loop
from vqa_pipeline.training.cuda_graphs import CapturedStep, can_compile, compile_layers
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.trainer import TrainingStep

CPU = choose_hardware("float32")
SETTINGS = TrainSettings.read(compose("base", ["train.clip=1.0"]))
ORDER = np.arange(24).reshape(6, 4)


@pytest.fixture(autouse=True)
def _with_the_gpus_kernels(monkeypatch):
    use_the_gpus_kernels(monkeypatch)


@pytest.fixture(scope="module")
def data():
    with Workload.generate(0, ORDER.size).stored() as stored:
        examples, targets = stored
        described = [np.arange(2 + n) for n in range(5)]
        yield (
            replace(
                examples,
                texts=Texts(described, np.arange(ORDER.size) % 5, True).with_static_places(),
            ),
            targets,
        )


def static_batches(data):
    examples, targets = data
    needed = room_needed(*examples.counts(ORDER))
    shapes = [*static_shapes(needed)[:3], *static_shapes(2 * needed)[3:]]
    return list(load_batches(examples, list(ORDER), CPU, targets, shapes))


@given(st.integers(0, 2**32 - 1), st.integers(1, 300), st.integers(1, 70))
def test_two_static_shapes_hold_every_batch(seed, batches, size):
    random = np.random.default_rng(seed)
    words, regions = (random.integers(1, most, (batches, size)) for most in (15, 101))
    shapes = static_shapes(room_needed(words, regions))
    assert len(set(shapes)) <= 2
    for shape, some_words, some_regions in zip(shapes, words, regions, strict=True):
        needed = (sum(some_words), max(some_words), sum(some_regions), max(some_regions))
        assert all(room >= need for room, need in zip(shape, needed, strict=True))


def test_resident_features_give_the_batches_that_the_store_gives(data):
    examples, _ = data
    examples = replace(examples, pictures=examples.pictures[::-1])
    resident = examples.resident_if_possible(CPU)
    assert resident.resident
    expected, found = (list(load_batches(e, list(ORDER), CPU)) for e in (examples, resident))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_replayed_steps_equal_eager_ones_as_batches_rates_and_dropout_change(data, name):
    results = []
    for is_captured in (False, True):
        step = TrainingStep.of_answering(small_model(name=name).train(), CPU, SETTINGS)
        take, losses = CapturedStep(step, record) if is_captured else step, []
        for number, batch in enumerate(2 * static_batches(data)):
            seed_step(CPU.device, number)
            step.rate.fill_(1e-3 / (1 + number))
            losses.append(take(*batch))
        results.append((losses, step.state))
    assert len(take.graphs) == 2
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_the_loop_ends_alike_with_captured_steps_and_static_shapes(
    data, monkeypatch, tmp_path, capsys
):
    changes = ["train.epochs=2", "train.batch_size=4"]
    settings, curves = TrainSettings.read(compose("base", changes)), []
    for name in ("eager", "captured"):
        network = small_model(dropout=0)
        curves.append(loop.train(network, *data, settings, CPU, None, Checkpoint(tmp_path / name)))
        monkeypatch.setattr(loop, "fastest_step", recorded_step)
    torch.testing.assert_close(*curves, atol=1e-2, rtol=0)
    assert "The captured step agrees with the eager one on 3 batches" in capsys.readouterr().out


def with_stale_inputs(step, batch):
    return lambda _: record(lambda: step(*batch))


def without_adam(step, _):
    def faulty(work):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(step.optimiser, "step", lambda: None)
            return record(work)

    return faulty


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("fault", [with_stale_inputs, without_adam])
def test_the_check_passes_a_sound_graph_and_stops_a_faulty_one(data, fault, precision):
    step = TrainingStep.of_answering(small_model().train(), choose_hardware(precision), SETTINGS)
    batches, before = static_batches(data)[:3], {k: v.clone() for k, v in step.state.items()}
    CapturedStep(step, record).check(batches)
    torch.testing.assert_close(step.state, before, atol=0, rtol=0)
    with pytest.raises(InputError, match="differs from the eager one"):
        CapturedStep(step, fault(step, batches[0])).check(batches)


@pytest.mark.parametrize(("name", "kinds"), [("cross_memory", 2), ("ban", 1)])
def test_each_kind_of_layer_compiles_to_one_graph_for_a_shape(data, name, kinds):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    results = []
    for is_compiled in (False, True):
        network = small_model(name=name, dropout=0).train()
        if is_compiled:
            compile_layers(network, backend)  # it allows no graph break
        for batch, _ in static_batches(data)[:3]:
            network(batch).square().mean().backward()
        results.append([parameter.grad for parameter in network.parameters()])
    assert len(graphs) == kinds
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_a_host_without_a_compiler_is_told_so_and_goes_on(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with torch._inductor.config.patch({"cpp.cxx": ("no-such-compiler",)}):
        assert not can_compile(CPU.device)
    assert "torch cannot compile here" in capsys.readouterr().out


def test_chunks_shrink_until_they_fit_and_then_stay_small():
    chunks, tried = AdaptiveBatchSize(512), []

    def work(size, room=100):
        tried.append(size)
        if size > room:
            raise torch.OutOfMemoryError
        return size

    assert (chunks.run(work), chunks.run(work), tried) == (64, 64, [512, 256, 128, 64, 64])
    with pytest.raises(InputError, match="too little free memory"):
        chunks.run(lambda size: work(size, room=0))
