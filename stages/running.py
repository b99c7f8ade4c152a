"""Running a stage, and failing it if its parameters or code were edited meanwhile.

DVC hashes them after the command has ended, so it would file the old result under the new values.
"""

from collections.abc import Callable
from pathlib import Path

from vqa_pipeline.console import InputError, exit_on_error, some_of
from vqa_pipeline.params import PARAMS, leaves, read_yaml


def run_stage(name: str, main: Callable[[], None]) -> None:
    def guarded() -> None:
        before = _snapshot(name)
        main()
        after = _snapshot(name)
        if edited := sorted(key for key in before | after if before.get(key) != after.get(key)):
            raise InputError(
                f"{some_of(edited)} changed while {name} ran, so DVC will not record its output. "
                "That stays in data/ until the next `dvc repro`"
            )

    exit_on_error(guarded)


def _snapshot(name: str) -> dict[str, object]:
    stage = read_yaml(Path("dvc.yaml"))["stages"][name]
    tracked = tuple(f"{key}." for key in stage.get("params", ()))
    params = {
        key: value for key, value in leaves(read_yaml(PARAMS)) if f"{key}.".startswith(tracked)
    }
    return params | {dep: Path(dep).read_bytes() for dep in stage["deps"] if dep.endswith(".py")}
