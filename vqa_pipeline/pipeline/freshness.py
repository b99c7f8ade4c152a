"""`dvc repro -s` and `--downstream` skip earlier stages, whose outputs may be out of date."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from vqa_pipeline.errors import InputError, MissingInput
from vqa_pipeline.io.files import read_json
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.stages import (
    CODE,
    PIPELINES,
    declared,
    deps_of,
    outputs_of,
    pipeline_of,
    stages_in,
)
from vqa_pipeline.pipeline.stamps import changed_parts, has_stamp, stamp_parts

MAY_SKIP = re.compile(r" (-[a-z]*[si]|--(si|dow|i))")  # -s, -i, --downstream or --ignore-errors


def require_current(stage: str) -> None:
    """Stop unless all that the stage reads is what a whole `dvc repro` would give it."""
    if "DVC_STAGE" not in os.environ or not declared(stage).get("deps") or _is_whole_run(stage):
        return
    parts, stale, is_missing = cache(stamp_parts), list[tuple[str, str]](), False
    for name in [*_earlier(stage), stage]:
        changed, missing = list[str](), False
        if has_stamp(name):
            changed, missing = changed_parts(name, parts(pipeline_of(name))(name))
        try:
            changed += _changed_since_it_ran(name) if name != stage else ()
        except MissingInput:
            missing = True
        except InputError:  # which follows from a change that has been found
            if not stale:
                raise
        stale, is_missing = [*stale, *((name, what) for what in changed)], is_missing or missing
    for name, what in stale:
        # Without its inputs, an earlier stage cannot be run again for its new code.
        if name == stage or not (is_missing and what.startswith((*CODE, "code"))):
            raise InputError(_advice(stage, name, what, is_missing))
    if is_missing:
        print("Some inputs are not here, so what earlier stages made of them is used as it is")
    if stage == "train":
        from vqa_pipeline.pipeline.idle_changes import refuse_idle_changes

        refuse_idle_changes(read_yaml(PARAMS))


def _advice(stage: str, stale: str, what: str, is_missing: bool) -> str:
    own, earlier = _address(stage), _address(stale)
    return (
        f"{what} changed, so {'the stamp of ' * (stale == stage)}{stale} is out of date and "
        f"{stage} cannot run alone. Run `dvc repro {own}`, without -s or --downstream. First, "
        f"`dvc checkout {own}` restores the outputs that DVC has just removed"
    ) + (
        f". Some inputs are not here. If they cannot be put back, try `dvc repro --downstream "
        f"{earlier}`, or keep that stage's outputs with `dvc freeze {earlier}`"
    ) * (is_missing and stale != stage)


def _is_whole_run(stage: str) -> bool:
    """By the command line that DVC notes beside the outputs that it is writing."""
    lock, out = Path(".dvc/tmp/rwlock"), outputs_of(declared(stage))[0]
    writers = read_json(lock, dict).get("write", {}) if lock.exists() else {}
    commands = [writer["cmd"] for path, writer in writers.items() if path.endswith(out)]
    return any(re.search(" (repro|exp run)", c) and not MAY_SKIP.search(c) for c in commands)


def _earlier(stage: str) -> list[str]:
    """In the order that they run. Whoever freezes a stage vouches for it, and for those before."""
    ours = {
        n: s
        for file in PIPELINES
        for n, s in stages_in(file).items()
        if n in stages_in(PROJECT / file)
    }
    makers = {Path(out): name for name, own in ours.items() for out in outputs_of(own)}
    found: dict[str, None] = {}

    def visit(name: str) -> None:
        for maker in filter(None, map(makers.get, deps_of(ours[name]))):
            if maker not in found and ours[maker].get("deps") and not ours[maker].get("frozen"):
                visit(maker)
                found[maker] = None

    visit(stage)
    return list(found)


def _changed_since_it_ran(stage: str) -> Iterator[str]:
    if declared(stage).get("always_changed"):
        module = import_module(f"{sys.modules['__main__'].__package__}.{stage}")
        with redirect_stdout(None):
            outputs = module.outputs()
        if any(path.exists() and path.read_bytes() != data for path, data in outputs.items()):
            yield "a picture, or the list of them,"
        return
    recorded = _repository().stage.get_target(_address(stage))
    for entry in (*recorded.deps, *recorded.outs):
        for path, state in entry.workspace_status().items():
            if isinstance(state, dict):  # of parameters
                yield from state
            elif state != "deleted":
                yield path


@cache
def _repository() -> Any:
    from dvc.repo import Repo

    return Repo()


def _address(stage: str) -> str:
    return stage if pipeline_of(stage) == "dvc.yaml" else f"{pipeline_of(stage)}:{stage}"
