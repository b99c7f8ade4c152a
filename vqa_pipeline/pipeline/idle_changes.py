"""A change to a parameter that the chosen model ignores, which would pass for an experiment.

params.yaml holds every model's parameters, so an ignored value is no fault. A new one is.
"""

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from vqa_pipeline.errors import InputError
from vqa_pipeline.inference.manifest import read_manifest
from vqa_pipeline.io.paths import kept_work
from vqa_pipeline.models.settings import FREE_IN_FINE_TUNING, ModelSettings, keyed
from vqa_pipeline.params import PARAMS, parse_yaml, read_yaml
from vqa_pipeline.pipeline.presets import compose, write_params
from vqa_pipeline.training.settings import TrainSettings

PRESET_NOTE = "preset.yaml"


def refuse_idle_changes(params: dict[str, Any]) -> None:
    """A value is new unless it was last trained with, is committed, or came with the preset."""
    model, start = ModelSettings.read(params), TrainSettings.read(params).initial_model()
    model = read_manifest(start.path()).settings if start else model
    unread = {
        key: value
        for key, value in keyed(params["model"]).items()
        if not model.reads(key) or (start and key not in {"name", *FREE_IN_FINE_TUNING})
    }
    before: dict[str, Any] = {}
    for section in map(keyed, _earlier_sections()):
        before = section | before
        unread = {key: value for key, value in unread.items() if section.get(key, ...) != value}
        if not unread:
            return
    for section in map(keyed, (model.as_read() if start else {}, _preset_section())):
        unread = {key: value for key, value in unread.items() if section.get(key, ...) != value}
    for key in sorted(unread.keys() & before.keys()):
        reader = "a model from train.init_from" if start else model.name
        raise InputError(
            f"model.{key} is now {unread[key]}, but {reader} does not read it, so this run would "
            f"not test it. Put back {before[key]}, or commit {PARAMS} to keep it for another model"
        )


def note_preset(name: str) -> None:
    write_params(kept_work() / PRESET_NOTE, {"model": compose(name)["model"]})


def committed_params() -> bytes:
    """Empty if there is no such commit."""
    return subprocess.run(["git", "show", f"HEAD:./{PARAMS}"], capture_output=True).stdout


def _earlier_sections() -> Iterator[dict[str, Any]]:
    with suppress(InputError, KeyError):
        yield parse_yaml(committed_params(), PARAMS)["model"]
    with suppress(FileNotFoundError, InputError, KeyError):
        yield read_yaml(Path("dvc.lock"))["stages"]["train"]["params"][str(PARAMS)]["model"]


def _preset_section() -> dict[str, Any]:
    note = kept_work() / PRESET_NOTE
    return read_yaml(note)["model"] if note.exists() else {}
