"""No command destroys a user's work, and no run starts that is known to fail."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import timm
from huggingface_hub import constants
from PIL import Image

from tests.imports import PROJECT
from tests.test_own_data import add_pictures
from tests.test_real_data import SMALL_GRID, SMALL_MODEL
from tests.tiny_models import tiny_encoder
from tests.workspaces import Workspace
from vqa_pipeline.cli.extract import extract_folder
from vqa_pipeline.cli.preset import apply_preset
from vqa_pipeline.errors import InputError
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.presets import write_params
from vqa_pipeline.pipeline.scaffold import init_workspace, update_workspace
from vqa_pipeline.pipeline.stages import require_installed_stages

OLD, NEW = "a" * 40, "b" * 40
SMALL = SMALL_MODEL | SMALL_GRID | {"train.epochs": 1, "dataset.holdout": 0.3}


def test_vqa_preset_keeps_a_copy_of_each_set_of_hand_edits():
    init_workspace(Path(), "demo", ())
    edited = []
    for comment in (b"# mine\n", b"broken: [\n"):
        PARAMS.write_bytes(PARAMS.read_bytes() + comment)
        edited.append(PARAMS.read_bytes())
        for _ in range(2):
            apply_preset("table", ())
    assert [path.read_bytes() for path in sorted(Path().glob("*.bak"))] == edited


def test_vqa_init_update_keeps_every_edit_to_a_stage():
    init_workspace(Path(), "demo", ())
    pipeline = read_yaml(Path("dvc.yaml"))
    stage = pipeline["stages"]["extract_features"]
    stage |= {"frozen": True, "cmd": f"nice {stage['cmd']}", "desc": "slow", "metrics": ["m.json"]}
    stage["outs"][0] = {stage["outs"][0]: {"push": False}}
    stage["deps"].append("data/vocab")
    stage["params"].append("train.seed")
    expected = read_yaml(Path("dvc.yaml")) | {
        "stages": pipeline["stages"] | {"extract_features": dict(stage)}
    }
    stage["deps"] = stage["deps"][1:]  # as an older release had them
    write_params(Path("dvc.yaml"), pipeline)
    with pytest.raises(InputError, match="vqa init --update"):
        require_installed_stages("dvc.yaml")
    update_workspace(Path())
    assert read_yaml(Path("dvc.yaml")) == expected
    require_installed_stages("dvc.yaml")


def test_vqa_extract_replaces_a_store_only_if_nothing_in_it_is_lost():
    def extract(folder, colours, replace=False):
        Path(folder).mkdir(exist_ok=True)
        for n, colour in enumerate(colours):
            Image.new("RGB", (40, 40), colour).save(f"{folder}/{n}.png")
        extract_folder(folder, Path("store"), False, replace)
        return len(FeatureStore("store"))

    init_workspace(Path(), "table-grid", ["features.source=none"])
    assert (extract("first", ["red"]), extract("first", ["red", "blue"])) == (1, 2)
    with pytest.raises(InputError, match=r"other pictures' features: 1\.png.* --replace"):
        extract("second", ["red", "green"])
    apply_preset("table-grid", [f"{key}={value}" for key, value in SMALL_GRID.items()])
    with pytest.raises(InputError, match="another extractor's features"):
        extract("first", [])
    assert len(FeatureStore("store")) == 2
    assert extract("third", ["green"], replace=True) == 1


def publish(hub, repository, commit):
    """A new revision in Hugging Face's cache, which offline stands for the hub."""
    home = hub / f"models--{repository.replace('/', '--')}"
    (home / "refs").mkdir(parents=True, exist_ok=True)
    (home / "refs/main").write_text(commit)
    (home / "snapshots" / commit).mkdir(parents=True)
    return home / "snapshots" / commit


def test_a_model_keeps_its_revision_when_the_hub_moves_on(tmp_path, monkeypatch):
    def publish_resnet(commit):
        folder = publish(tmp_path / "hub", "timm/resnet18.a1_in1k", commit)
        weights = timm.create_model("resnet18").state_dict()
        safetensors.torch.save_file(weights, folder / "model.safetensors")

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    publish_resnet(OLD)
    workspace = Workspace.create(tmp_path / "own", "table-grid", SMALL)
    add_pictures(workspace, range(6))
    workspace.repro("train")
    pinned = workspace.json("data/model/model.json")["extractor"]["settings"]["network"]
    assert pinned == f"resnet18.a1_in1k@{OLD}"
    ask = ("vqa", "ask", "--json", "inputs/images/scene 0.png", "How many?")
    before = workspace.run(*ask).stdout
    publish_resnet(NEW)
    assert workspace.run(*ask).stdout == before
    workspace.set({"features.grid.network": pinned})
    run = workspace.repro("train")
    assert (run.stages, run.extracted) == ({"extract_features"}, 0)
    workspace.set({"features.grid.network": "resnet18.a1_in1k@main"})
    assert workspace.repro("extract_features").extracted == 6


def test_a_text_encoder_can_be_named_with_its_revision(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for commit in (OLD, NEW):
        tiny_encoder(publish(tmp_path, "some/bert", commit))
    names = ("some/bert", f"some/bert@{OLD}")
    assert [Pretrained.named("model.text_encoder", name).identity.revision for name in names] == [
        NEW,
        OLD,
    ]
    assert Pretrained.named("model.text_encoder", "some/bert@main", OLD).identity.revision == OLD


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset.columns.answers": "label"}, "has no column label"),
        ({"evaluate.split": "test"}, "evaluate.split names test, but that split has no questions"),
        ({"dataset.holdout": 0}, "evaluate.split names val, but that split has no questions"),
        ({"train.splits": ["train", "extra"]}, "train.splits names extra"),
        ({"answers.min_count": 99}, "answers.min_count is 99"),
        ({"dataset.train.images": "."}, "has several files for picture"),
        ({"train.init_from": PROJECT / "tests/samples/version-2/ban"}, "init_from holds a ban"),
        ({"train.init_from": PROJECT / "tests/samples/version-1/model"}, "vocab.width is 100"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_what_can_be_known_is_refused_before_extraction_and_by_the_doctor(
    tmp_path, changes, message
):
    workspace = Workspace.create(tmp_path / "own", "table-grid", SMALL | changes)
    add_pictures(workspace, range(6))
    shutil.copytree(workspace / "inputs/images", workspace / "inputs/again")
    assert message in workspace.run("vqa", "doctor", fails=True).stdout
    assert message in workspace.error("dvc", "repro", *["evaluate"] * ("evaluate.split" in changes))
    assert not (workspace / ".vqa/features").exists()
