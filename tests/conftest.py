import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

needs_detectron2 = pytest.mark.skipif(
    not find_spec("detectron2"), reason="detectron2 is not installed"
)
REFERENCE = (
    os.environ.get("VQA_REFERENCE_DATA") and Path(os.environ["VQA_REFERENCE_DATA"]).resolve()
)

# The suite runs in two processes, and a thread for each core in each would only slow them down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["VQA_DEVICE"] = "cpu"
os.environ["DVC_NO_ANALYTICS"] = "1"


def pytest_ignore_collect(collection_path, config):
    """The other tests import libraries that a bare GPU host lacks."""
    is_other = collection_path.is_file() and collection_path.name != "test_gpu.py"
    return (config.option.markexpr == "gpu" and is_other) or None


@pytest.fixture(scope="session")
def reference():
    """Real data and the peers' outputs, which are not ours to ship."""
    if not REFERENCE:
        pytest.skip("VQA_REFERENCE_DATA is not set")
    return REFERENCE


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VQA_CACHE", str(tmp_path / "machine-cache"))


@pytest.fixture(scope="session")
def tiny_demo(tmp_path_factory):
    """A finished and committed run, for tests to copy."""
    from tests.workspaces import TINY, Workspace

    workspace = Workspace.create(tmp_path_factory.mktemp("demo") / "demo", "demo", TINY)
    workspace.repro()
    workspace.commit()
    return workspace
