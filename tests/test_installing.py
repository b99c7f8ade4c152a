"""The package as pip installs it, and the workspaces that it makes outside any checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.imports import PROJECT
from tests.workspaces import TINY, Run, Workspace
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.presets import write_params

TRACKED = subprocess.run(
    ["git", "ls-files", "--cached", "--others", "--exclude-standard"],
    cwd=PROJECT,
    capture_output=True,
    text=True,
).stdout.split()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """From a git URL, by way of the wheel that pip builds. The libraries are this environment's."""
    if not TRACKED:
        pytest.skip("this is not a git checkout")
    source = Workspace(tmp_path_factory.mktemp("source"))
    for name in (name for name in TRACKED if (PROJECT / name).exists()):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, source / name)
    source.start_git()
    site = tmp_path_factory.mktemp("site")
    install = ("install", "--quiet", "--no-deps", "--target", site)
    source.run(sys.executable, "-m", "pip", *install, f"git+{source.folder.as_uri()}")
    shutil.rmtree(source.folder)
    return site


def test_the_wheel_holds_the_package_and_the_checkouts_own_stages_pipeline_and_presets(site):
    homes = {"vqa_pipeline/": "", "stages/": "vqa_pipeline/", "presets/": "vqa_pipeline/project/"}
    homes["data/README.md"] = homes["dvc.yaml"] = homes["captioning/dvc.yaml"] = homes["presets/"]
    for name in TRACKED:
        for start, home in homes.items():
            if name.startswith(start):
                assert (site / home / name).read_bytes() == (PROJECT / name).read_bytes()
    assert [
        path.name for path in site.iterdir() if "-" not in path.name and path.name != "bin"
    ] == ["vqa_pipeline"]


def test_a_new_workspace_runs_and_an_upgrade_makes_just_its_stages_stale(
    site, tmp_path, monkeypatch
):
    site = shutil.copytree(site, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    changes = [f"--set={key}={value}" for key, value in TINY.items()]
    (tmp_path / "used/data").mkdir(parents=True)
    assert "data exists already" in Workspace(tmp_path).error("vqa", "init", "used")
    Workspace(tmp_path).run("vqa", "init", "my study", *changes)
    workspace = Workspace(tmp_path / "my study")
    assert not list(workspace.folder.rglob("*.py"))
    assert "report" in workspace.repro().stages
    workspace.start_git()
    assert workspace.repro().stages == set()
    assert "exists already" in workspace.error("vqa", "init", ".")

    def upgrade(name):
        with (site / "vqa_pipeline" / name).open("a") as source:
            source.write("# another release\n")

    upgrade("reports/report.py")
    upgrade("cli/app.py")
    assert workspace.repro().stages == {"report"}
    upgrade("stages/evaluate.py")
    assert "code changed" in workspace.error("dvc", "repro", "--force", "--single-item", "evaluate")
    experiment = Run(workspace.run("dvc", "exp", "run", "--temp", "-S", "train.seed=1").stdout)
    assert experiment.stages == {"train", "evaluate", "report"}

    # A release with another stage, in a workspace that has one of its own.
    workspace.replace("dvc.yaml", "  report:\n", "  mine:\n")
    workspace.replace("dvc.yaml", "- data/report.html", "- mine.html")
    workspace.replace(
        "dvc.yaml",
        "- data/answers/targets.parquet\n    - data/sources/train.json",
        "- data/answers/targets.parquet\n    - .gitignore",
    )
    assert "run `vqa init --update .`" in workspace.error()
    # Its parameters and its pipelines are those of a release without descriptions or captions.
    params = read_yaml(workspace / "params.yaml")
    del params["model"]["descriptions"], params["captioner"]
    write_params(workspace / "params.yaml", params)
    shutil.rmtree(workspace / "captioning")
    assert (
        "gained model.descriptions, captioner"
        in workspace.run("vqa", "init", "--update", ".").stdout
    )
    workspace.set({f"captions.scenes.{split}": 4 for split in ("train", "val", "test")})
    assert workspace.repro("captioning/dvc.yaml:caption_prepare").stages == {"caption_prepare"}
    stages = read_yaml(workspace / "dvc.yaml")["stages"]
    assert {"mine", "report"} < set(stages)
    assert {"data/sources/train.json", ".gitignore"} < set(stages["train"]["deps"])
    assert "train" in workspace.repro("report").stages

    (workspace / "presets").mkdir()
    (workspace / "presets/mine.yaml").write_text("extends: table\ntrain:\n  epochs: 77\n")
    assert "train.epochs: 2 -> 77" in workspace.run("vqa", "preset", "mine").stdout
