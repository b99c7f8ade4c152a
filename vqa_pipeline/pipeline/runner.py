"""Running a stage so that its outputs stand for exactly its parameters, code and inputs.

DVC hashes those after the command has ended, so it would file an old result under edited values.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

from vqa_pipeline import STARTED
from vqa_pipeline.errors import InputError, exit_on_error, some_of
from vqa_pipeline.io.files import locked, remove_partials
from vqa_pipeline.io.hashing import hash_file, hash_of
from vqa_pipeline.io.paths import CHECKPOINTS, kept_work
from vqa_pipeline.params import PARAMS, leaves, read_yaml
from vqa_pipeline.pipeline.freshness import require_current
from vqa_pipeline.pipeline.stages import declared, deps_of, files_in, outputs_of, pipeline_of
from vqa_pipeline.pipeline.stamps import changed_parts, has_stamp, stamp_parts
from vqa_pipeline.runtime.distributed import Rank, end_with_launcher, is_launched

NOTES = Path(".dvc/tmp/vqa")


def run_stage(name: str, main: Callable[[], None]) -> None:
    # DVC's own locks go when it is killed, though the processes that it started may run on.
    def guarded() -> None:
        with locked(NOTES / f"{name}.lock", f"another run of {name}"):
            with locked(NOTES / f"{name}.ranks.lock", f"the ranks of another run of {name}"):
                _drop_recorded_checkpoints()
                for out in map(Path, outputs_of(declared(name))):
                    remove_partials(out.parent, out.name)
            _as_started(name)
            require_current(name)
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
    if has_stamp(name):
        _refuse(changed_parts(name, stamp_parts(pipeline_of(name))(name))[0], name)


@cache
def _as_started(name: str) -> dict[str, object]:
    # A file that was written since Python started may differ from the code that it imported.
    code = [str(f) for dep in deps_of(declared(name)) for f in files_in(dep) if f.suffix == ".py"]
    _refuse([file for file in code if STARTED < os.stat(file).st_mtime <= time.time()], name)
    return _snapshot(name)


def _snapshot(name: str) -> dict[str, object]:
    """A stage's parameters, and the hashes of its code and its inputs."""
    tracked = tuple(f"{key}." for key in declared(name).get("params", ()))
    params = read_yaml(PARAMS) if tracked else {}
    values = {key: value for key, value in leaves(params) if f"{key}.".startswith(tracked)}
    files = (file for dep in deps_of(declared(name)) for file in files_in(dep))
    return values | {str(file): hash_file(file) for file in files}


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


def _refuse(edited: list[str], name: str) -> None:
    if edited:
        raise InputError(
            f"{some_of(sorted(edited))} changed while {name} ran, so DVC will not record its "
            "output. That stays in data/ until the next `dvc repro`"
        )
