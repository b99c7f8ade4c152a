"""Every precision works on every processor."""

import os
import platform
import subprocess
import sys

import pytest
import torch

from benchmarks.workload import SIZES
from tests.imports import PROJECT
from tests.test_baselines import batch_of, network_of, sorted_work
from tests.test_other_models import EXAMPLE
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.settings import NAMES
from vqa_pipeline.runtime.device import choose_hardware

AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def own_network():
    exec(EXAMPLE, scope := {})
    settings = network_of("mcan").settings.model_copy(update={"name": "mine:MyModel"})
    vectors = torch.randn(SIZES.words, SIZES.word_width)
    return build_network(settings, SIZES, vectors, scope["MyModel"])


def as_on_avx2():
    assert choose_hardware("auto").precision == "float32"
    for network in (*map(network_of, NAMES), own_network()):
        batch = batch_of(network, sorted_work(0, 3))
        with choose_hardware("bfloat16").autocast():
            reduced = network(batch)
        assert reduced.dtype == torch.bfloat16
        torch.testing.assert_close(reduced.float(), network(batch), atol=0.06, rtol=0.02)
        reduced.float().sum().backward()
        assert all(weights.grad.isfinite().all() for weights in network.parameters())
    assert torch.backends.mkldnn.enabled


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is x86's")
def test_with_avx2_alone_auto_is_float32_and_every_model_still_trains_in_bfloat16():
    code = "from tests.test_precision import as_on_avx2; as_on_avx2()"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=PROJECT, env=os.environ | AVX2, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
