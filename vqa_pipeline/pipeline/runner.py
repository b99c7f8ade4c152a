"""Running a stage so that its outputs stand for exactly its parameters, code and inputs.

DVC hashes those after the command has ended, so it would file an old result under edited values.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from vqa_pipeline import STARTED
from vqa_pipeline.errors import InputError, exit_on_error, some_of
from vqa_pipeline.io.files import locked, read_json, remove_partials, replacing_folder, write_json
from vqa_pipeline.io.hashing import hash_file, hash_of
from vqa_pipeline.io.paths import CHECKPOINTS, kept_work
from vqa_pipeline.params import PARAMS, leaves, read_yaml
from vqa_pipeline.pipeline.stages import (
    PIPELINES,
    STAGES_PACKAGE,
    hashes_of_code,
    outputs_of,
    pipeline_of,
    stamp_of_code,
    stamps_of_code,
)
from vqa_pipeline.runtime.distributed import Rank, end_with_launcher, is_launched

NOTES = Path(".dvc/tmp/vqa")


def run_stage(name: str, main: Callable[[], None]) -> None:
    # DVC's own locks go when it is killed, though the processes that it started may run on.
    def guarded() -> None:
        with locked(NOTES / f"{name}.lock", f"another run of {name}"):
            with locked(NOTES / f"{name}.ranks.lock", f"the ranks of another run of {name}"):
                _drop_recorded_checkpoints()
                for out in map(Path, outputs_of(_stage(name))):
                    remove_partials(out.parent, out.name)
            _as_started(name)
            main()
            require_unchanged(name)

    def as_a_rank() -> None:
        end_with_launcher()
        _as_started(name)
        if Rank.current().index:
            with redirect_stdout(None):
                main()
        else:
            with locked(NOTES / f"{name}.ranks.lock", f"the ranks of another run of {name}"):
                main()

    exit_on_error(as_a_rank if is_launched() else guarded)


def require_unchanged(name: str) -> None:
    before, now = _as_started(name), _snapshot(name)
    _refuse([key for key in before | now if before.get(key) != now.get(key)], name)


@cache
def _as_started(name: str) -> dict[str, object]:
    # A file that was written since Python started may differ from the code that it imported.
    code = [dep for dep in _stage(name).get("deps", ()) if dep.endswith(".py")]
    _refuse([dep for dep in code if STARTED < os.stat(dep).st_mtime <= time.time()], name)
    return _snapshot(name)


def _snapshot(name: str) -> dict[str, object]:
    """A stage's parameters, and the hashes of its code and its inputs."""
    stage = _stage(name)
    tracked = tuple(f"{key}." for key in stage.get("params", ()))
    params = read_yaml(PARAMS) if tracked else {}
    values = {key: value for key, value in leaves(params) if f"{key}.".startswith(tracked)}
    deps = [Path(_interpolated(dep)) for dep in stage.get("deps", ())]
    files = [file for dep in deps for file in (dep, *dep.glob("[!.]*")) if file.is_file()]
    if __package__ == STAGES_PACKAGE and (stamp := Path(stamp_of_code(name))) in deps:
        stamped, code_now = read_json(stamp, dict), hashes_of_code(name)
        if stamped != code_now:
            raise InputError(
                "the installed package changed after the sources stage; run `dvc repro`"
            )
    # A store's shards are one folder deeper, and its index names them by their content.
    return values | {str(file): hash_file(file) for file in files}


def _interpolated(dep: str) -> str:
    return re.sub(r"\$\{(.*?)}", lambda key: str(dict(leaves(read_yaml(PARAMS))).get(key[1])), dep)


def write_stamps(pipeline: str, stamps: Mapping[str, object]) -> None:
    """With those of each stage's code, if that is an installed package."""
    code = stamps_of_code(pipeline) if __package__ == STAGES_PACKAGE else {}
    with replacing_folder(Path(PIPELINES[pipeline])) as folder:
        for subject, content in {**stamps, **code}.items():
            write_json(folder / f"{subject}.json", content)


@contextmanager
def checkpoint_folder(name: str, *machine: object) -> Iterator[Path]:
    """A folder for this run's checkpoints alone. It is deleted once DVC has recorded the result."""
    require_unchanged(name)
    fingerprint = hash_of([_as_started(name), [str(part) for part in machine]])
    folder = kept_work() / CHECKPOINTS / f"{name}-{fingerprint[:24]}"
    if Rank.current().index:
        yield folder
        return
    with locked(folder.with_suffix(".lock"), "an identical run"):
        remove_partials(folder)
        yield folder
        NOTES.mkdir(parents=True, exist_ok=True)
        (NOTES / f"{folder.name}.finished").touch()


def _drop_recorded_checkpoints() -> None:
    """A run that was killed between a stage's end and DVC's record of it still needs its own."""
    for note in NOTES.glob("*.finished"):
        record = Path(pipeline_of(note.stem)).with_name("dvc.lock")
        if record.exists() and record.stat().st_mtime > note.stat().st_mtime:
            folder = kept_work() / CHECKPOINTS / note.stem
            with locked(folder.with_suffix(".lock"), "an identical run"):
                shutil.rmtree(folder, ignore_errors=True)
        note.unlink(missing_ok=True)


@cache
def _stage(name: str) -> dict[str, Any]:
    return read_yaml(Path(pipeline_of(name)))["stages"][name]


def _refuse(edited: list[str], name: str) -> None:
    if edited:
        raise InputError(
            f"{some_of(sorted(edited))} changed while {name} ran, so DVC will not record its "
            "output. That stays in data/ until the next `dvc repro`"
        )
