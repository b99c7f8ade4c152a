"""Copies of the project to run the real DVC in."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.imports import PROJECT
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.presets import assign, compose, write_params
from vqa_pipeline.pipeline.scaffold import write_placeholders
from vqa_pipeline.pipeline.stages import PIPELINES

ALWAYS_RUN = {"sources", "images", "caption_sources", "caption_images"}
TINY = {
    "dataset.scenes.train": 12,
    "dataset.scenes.val": 4,
    "dataset.scenes.test": 2,
    "dataset.scenes.boxed": 8,
    "detector.training.steps": 3,
    "detector.training.batch_size": 2,
    "features.min_regions": 3,
    "answers.min_count": 1,
    "model.width": 16,
    "model.lstm_width": 16,
    "train.epochs": 2,
    "train.batch_size": 32,
}


class Workspace:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def create(cls, folder, preset, changes):
        ignore = shutil.ignore_patterns("__pycache__")
        for name in ("vqa_pipeline", "stages", "presets"):
            shutil.copytree(PROJECT / name, folder / name, ignore=ignore)
        (folder / ".dvc").mkdir()
        (folder / "captioning").mkdir()
        for name in (*PIPELINES, ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
            shutil.copy(PROJECT / name, folder / name)
        write_placeholders(folder)
        write_params(folder / "params.yaml", compose(preset))
        workspace = cls(folder)
        workspace.set(changes)
        workspace.start_git()
        return workspace

    def start_git(self):
        self.run("git", "init", "--quiet")
        self.run("git", "config", "user.name", "Test")
        self.run("git", "config", "user.email", "test@example.com")
        self.commit()

    def copy(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True)
        return Workspace(folder)

    def __truediv__(self, name):
        return self.folder / name

    def set(self, changes):
        params = read_yaml(self / "params.yaml", keep_comments=True)
        for key, value in changes.items():
            assign(params, key, str(value) if isinstance(value, Path) else value)
        write_params(self / "params.yaml", params)

    def replace(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--quiet", "--allow-empty", "--message", "Test")

    def _options(self, variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"PATH": path, "DVC_SITE_CACHE_DIR": f"{self.folder}-dvc-site"}
        return {"cwd": self.folder, "env": os.environ | own | variables, "text": True}

    def start(self, *command, **variables):
        """In a process group of its own, as a terminal or a scheduler would start it."""
        options = self._options(variables | {"PYTHONUNBUFFERED": "1"})
        # A shell's background job ignores SIGINT, and so would its children.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0, **options
        )

    def run(self, *command, fails=False, **variables):
        command = [str(part) for part in command]
        done = subprocess.run(command, capture_output=True, **self._options(variables))
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done

    def repro(self, *arguments, **variables):
        return Run(self.run("dvc", "repro", *arguments, **variables).stdout)

    def error(self, *command):
        """The one line with which a command fails."""
        stderr = self.run(*(command or ("dvc", "repro")), fails=True).stderr
        assert "Traceback" not in stderr, stderr
        (line,) = (line for line in stderr.splitlines() if line.startswith("error: "))
        assert not list((self / "data").rglob("*.partial"))
        return line

    def outputs(self, pipeline="dvc.yaml"):
        files = [*(self / "data").rglob("*"), *self.folder.glob("metrics/*")]
        files = [file for file in files if "scenes" not in file.parts]  # copies that no stage reads
        hashes = {str(f.relative_to(self.folder)): hash_file(f) for f in files if f.is_file()}
        # The lock lists stages as they first ran, and DVC runs named ones in no fixed order.
        return hashes | {"dvc.lock": read_yaml((self / pipeline).with_name("dvc.lock"))}

    def leftovers(self):
        return [*self.folder.rglob("*.partial"), *self.folder.glob(".vqa/checkpoints/*/*")]

    def json(self, name):
        return json.loads((self / name).read_text())

    def scores(self):
        return self.json("metrics/accuracy.json")


class Run:
    def __init__(self, output):
        self.output = output
        self.stages = set(re.findall(r"Running stage '(?:\S+:)?(\w+)'", output)) - ALWAYS_RUN
        counts = re.findall(r"^Extracting (\d+) of", output, re.MULTILINE)
        self.extracted = sum(map(int, counts))


def plant_files(workspace):
    """A user's files, in every folder that stages write to."""
    folders = [path for path in (workspace / "data").rglob("*") if path.is_dir()]
    folders += [workspace / name for name in ("data", "metrics", "data/model/code")]
    names = ("NOTES.md", "mine.py", "mine.lmdb", ".hidden/file")
    files = [folder / name for folder in folders for name in names]
    files.append(workspace / "data/model/.git/HEAD")
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    return files


def assert_intact(files):
    assert [file for file in files if not (file.exists() and file.read_text() == "mine")] == []
