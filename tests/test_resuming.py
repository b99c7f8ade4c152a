"""Interrupted, simultaneous, shared and split runs, each against one that nothing disturbed."""

import os
import re
import shutil
import signal
import subprocess
import time
from random import Random

import numpy as np
import pytest
import safetensors.torch

from tests.conftest import needs_detectron2
from tests.soak import ALWAYS_SAVING, interrupt, small_workspace
from tests.workspaces import Workspace

TWO_PROCESSES = "torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2"


@pytest.fixture(scope="module")
def unharmed(tmp_path_factory):
    workspace = small_workspace(tmp_path_factory.mktemp("unharmed") / "unharmed")
    workspace.repro()
    workspace.commit()
    return workspace


@pytest.fixture
def workspace(unharmed, tmp_path):
    return unharmed.copy(tmp_path / "copy")


def until(workspace, pattern, then=0.0):
    def wait():
        deadline = time.monotonic() + 120
        while not any(workspace.folder.glob(pattern)):
            assert time.monotonic() < deadline
            time.sleep(0.005)
        time.sleep(then)

    return wait


def checkpoint_of(stage):
    return f".vqa/checkpoints/{stage}-*/checkpoint.npz"


def weights(workspace):
    return safetensors.torch.load_file(workspace / "data/model/weights.safetensors")


@needs_detectron2
def test_a_run_killed_in_each_long_stage_continues_to_the_same_outputs(unharmed, tmp_path):
    """The short form of tests/soak.py. The last run has loader workers, which the first had not."""
    workspace, random = small_workspace(tmp_path / "killed"), Random(0)

    def kill(stage, pattern, sign):
        return interrupt(workspace, stage, until(workspace, pattern, random.uniform(0, 0.1)), sign)

    said = kill("detector", checkpoint_of("detector"), signal.SIGINT)
    assert "Interrupted" in said
    assert "Traceback" not in said
    said = kill("detector", ".vqa/features/*/shards/*.lmdb", signal.SIGTERM)
    assert re.search(r"Continuing after step \d+ of 40", said)
    said = kill("extract_features", checkpoint_of("train"), signal.SIGKILL)
    assert int(re.search(r"Extracting (\d+) of 106", said)[1]) <= 106 - 40
    assert "Continuing after step" in workspace.repro(VQA_WORKERS="2").output
    assert workspace.outputs() == unharmed.outputs()
    assert not workspace.leftovers()


@needs_detectron2
def test_a_full_disk_is_named_and_costs_nothing(unharmed, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("this system lets no user mount a small disk")
    workspace, disk = small_workspace(tmp_path / "full"), tmp_path / "disk"
    disk.mkdir()
    script = f"""
        set -e; mount -t tmpfs -o size=64m small {disk}; cp -a . {disk}; cd {disk}
        fail() {{  # with $2 kilobytes free
            fallocate -l $(( $(df -k --output=avail . | tail -1) - $2 ))K filler
            if dvc repro $1; then exit 1; fi
            rm filler
        }}
        fail prepare 100; dvc repro encode_questions build_answers images
        fail detector 500; dvc repro detector
        dvc repro sources  # which frees the room of the checkpoint
        fail extract_features 100; dvc repro extract_features
        fail train 200; dvc repro
        cp -a . {workspace.folder}
    """
    said = workspace.run("unshare", "-Urm", "sh", "-c", script, **ALWAYS_SAVING)
    errors = re.findall(r"error: (\S+) cannot be written \(No space left on device\)", said.stderr)
    assert len(errors) == 4, said.stderr
    assert "Traceback" not in said.stderr
    assert int(re.findall(r"Extracting (\d+) of 106", said.stdout)[-1]) < 106
    assert workspace.outputs() == unharmed.outputs()


def test_a_checkpoint_serves_only_its_own_parameters_code_and_inputs(workspace):
    workspace.set({"train.seed": 1})
    interrupt(workspace, "train", until(workspace, checkpoint_of("train")), signal.SIGKILL)
    (checkpoint,) = workspace.folder.glob(checkpoint_of("train"))
    for name, old, new in (
        ("params.yaml", "decay: 0.2", "decay: 0.3"),
        ("vqa_pipeline/training/trainer.py", "1e-9", "1e-8"),
        ("params.yaml", "max_tokens: 14", "max_tokens: 3"),
    ):
        workspace.replace(name, old, new)
        assert "Continuing" not in workspace.repro("train").output
        workspace.replace(name, new, old)

    sound = checkpoint.read_bytes()
    checkpoint.write_bytes(sound[: len(sound) // 2])
    assert f"{checkpoint} is damaged" in workspace.error()
    checkpoint.write_bytes(sound)
    assert "Continuing" in workspace.repro().output
    assert not workspace.leftovers()


def test_training_that_ended_before_dvc_recorded_it_is_not_repeated(workspace):
    workspace.set({"train.seed": 1})
    workspace.run("python", "-m", "stages.train")
    assert re.search(r"Continuing after step (\d+) of \1\n", workspace.repro().output)
    assert "Continuing" not in workspace.repro("--force", "--single-item", "train").output


def test_a_loss_that_is_not_finite_leaves_a_finite_checkpoint(workspace):
    workspace.replace(
        "vqa_pipeline/training/trainer.py",
        "step.rate.fill_(",
        "step.rate.fill_(1e38 ** (epoch > 1) * ",
    )
    message = workspace.run("dvc", "repro", fails=True, **ALWAYS_SAVING).stderr
    (checkpoint,) = workspace.folder.glob(checkpoint_of("train"))
    assert (
        f"not finite; lower train.learning_rate. The last good checkpoint is {checkpoint}"
        in message
    )
    assert all(np.isfinite(array).all() for array in np.load(checkpoint).values())
    workspace.run("vqa", "clean", "--checkpoints", "--yes")
    assert not workspace.leftovers()
    assert list(workspace.folder.glob(".vqa/features/*/shards/*"))


def test_a_stage_that_outlives_its_dvc_and_a_second_run_do_no_harm(workspace, tmp_path):
    workspace.set({"train.epochs": 12})
    alone = workspace.copy(tmp_path / "alone")
    alone.repro()
    with workspace.start("dvc", "repro", **ALWAYS_SAVING) as first:
        until(workspace, checkpoint_of("train"))()
        os.killpg(first.pid, signal.SIGSTOP)
        assert "busy" in workspace.run("dvc", "repro", fails=True).stderr
        os.killpg(first.pid, signal.SIGCONT)
        first.kill()  # DVC alone
        first.wait()
        os.killpg(first.pid, signal.SIGSTOP)
        with workspace.start("dvc", "repro") as second:
            assert any("Waiting for another run of train" in line for line in second.stdout)
            os.killpg(first.pid, signal.SIGCONT)
            assert "Continuing" in second.stdout.read()
    assert second.returncode == 0
    assert workspace.outputs() == alone.outputs()


def test_queued_experiments_side_by_side_share_one_extraction(workspace, tmp_path):
    changes = {"dataset.scenes.val": 6}
    workspace.set(changes)
    expected = workspace.copy(tmp_path / "alone")
    expected.repro()
    for seed in (0, 1):
        workspace.run(
            "dvc", "exp", "run", "--queue", "-n", f"seed{seed}", "-S", f"train.seed={seed}"
        )
    workspace.run("dvc", "exp", "run", "--run-all", "--jobs", "2")
    logs = "".join(workspace.run("dvc", "queue", "logs", f"seed{n}").stdout for n in (0, 1))
    assert sum(map(int, re.findall(r"Extracting (\d+) of", logs))) == 2
    workspace.run("dvc", "exp", "apply", "seed0")
    expected.run("dvc", "checkout")  # which brings the caption pipeline's placeholders, as that did
    assert workspace.outputs() == expected.outputs()


def test_a_pulled_clone_trains_without_extracting_and_extracts_only_what_is_new(
    workspace, tmp_path
):
    workspace.run("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    workspace.run("dvc", "push")
    workspace.commit()
    workspace.run("git", "clone", ".", tmp_path / "clone")
    clone = Workspace(tmp_path / "clone")
    # As on a file system without hard links, for DVC and for the stages alike.
    (tmp_path / "sitecustomize.py").write_text(
        "import errno, os\n"
        "def refuse(*_, **__): raise OSError(errno.EPERM, 'no hard links here')\n"
        "os.link = refuse\n"
    )
    clone.run("dvc", "config", "--local", "core.hardlink_lock", "false")
    unlinked = {"PYTHONPATH": str(tmp_path)}
    clone.run("dvc", "pull", **unlinked)
    clone.set({"train.epochs": 1})
    assert clone.repro(**unlinked).stages == {"train", "evaluate", "report"}
    clone.set({"dataset.scenes.val": 5})
    assert clone.repro(**unlinked).extracted == 1
    assert {path.stat().st_nlink for path in (clone / "data/features/shards").iterdir()} == {1}


def test_two_processes_extract_and_train_as_one_does(workspace, tmp_path):
    exact = {"model.dropout": 0.0, "train.precision": "float32", "train.batch_size": 33}
    workspace.set(exact | {"train.epochs": 1})
    workspace.repro()
    two = workspace.copy(tmp_path / "two")
    two.run("vqa", "clean", "--yes")
    shutil.rmtree(two / ".dvc/cache/runs")
    shutil.rmtree(two / "data/model")
    said = two.run(
        "dvc", "repro", "--force", "--downstream", "extract_features", VQA_LAUNCHER=TWO_PROCESSES
    )
    assert all(f"process {n} of 2" in said.stderr for n in (1, 2))
    assert "Extracting 0 of 106" in said.stdout
    assert said.stdout.count("in each of 2 processes") == 1

    def features(outputs):
        return {name: digest for name, digest in outputs.items() if "features" in name}

    assert features(two.outputs()) == features(workspace.outputs())
    # Adam magnifies rounding where a gradient is truly zero, so biases are left out.
    matrices = [{k: v for k, v in weights(w).items() if v.dim() > 1} for w in (two, workspace)]
    assert all((matrices[0][name] - one).abs().mean() < 2e-5 for name, one in matrices[1].items())
    curves = [(w / "metrics/training.csv").read_text() for w in (two, workspace)]
    assert curves[0] == curves[1]


def test_two_processes_end_when_their_run_is_killed_and_then_continue(workspace):
    workspace.set({"train.epochs": 4})
    two = ALWAYS_SAVING | {"VQA_LAUNCHER": TWO_PROCESSES}
    with workspace.start("dvc", "repro", **two) as run:
        until(workspace, checkpoint_of("train"))()
        os.killpg(run.pid, signal.SIGKILL)
        run.stdout.read()  # which ends when the ranks do
    assert not (workspace / "data/model/model.json").exists()
    assert "Continuing after step" in workspace.repro("train", **two).output


def test_a_checkpoint_is_never_filed_under_parameters_edited_at_the_start(workspace):
    line = "    hardware = choose_"
    edit = "sed -i.bak 's/decay: 0.2/decay: 0.3/' params.yaml"
    workspace.replace("stages/train.py", line, f'    __import__("os").system("{edit}")\n{line}')
    assert "train.decay changed while train ran" in workspace.error()
    assert not workspace.leftovers()


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("data/tables/questions.parquet", "encode_questions"),
        ("data/vocab/vectors.safetensors", "train"),
        ("data/model/model.json", "evaluate"),
        pytest.param(
            "data/detector/weights.safetensors", "extract_features", marks=needs_detectron2
        ),
    ],
)
def test_an_altered_output_is_named_by_the_stage_that_reads_it(workspace, name, stage):
    data = bytearray((workspace / name).read_bytes())
    data[data.find(b"circle") if name.endswith(".json") else len(data) // 2] ^= 1
    (workspace / name).chmod(0o644)
    (workspace / name).write_bytes(data)
    message = workspace.error("python", "-m", f"stages.{stage}")
    assert f"{name} is missing or damaged" in message
    assert "vqa clean --damaged" in message
