"""vqa preset"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import keep_copy
from vqa_pipeline.params import PARAMS, leaves, read_yaml
from vqa_pipeline.pipeline.dvc_api import require_workspace
from vqa_pipeline.pipeline.idle_changes import committed_params, note_preset
from vqa_pipeline.pipeline.presets import as_yaml, compose, write_params


def apply_preset(name: str, assignments: Sequence[str]) -> None:
    if not Path("presets").is_dir():
        require_workspace()
    params, before = compose(name, assignments), {}
    with suppress(FileNotFoundError, InputError):
        before = dict(leaves(read_yaml(PARAMS)))
    old = PARAMS.read_bytes() if PARAMS.exists() else b""
    copy = None if old in (b"", as_yaml(params), committed_params()) else keep_copy(PARAMS)
    write_params(PARAMS, params)
    note_preset(name)
    changed = {key: value for key, value in leaves(params) if before.get(key, ...) != value}
    for key, value in changed.items():
        print(f"{key}: {json.dumps(before.get(key), default=str)} -> {json.dumps(value)}")
    print(f"{PARAMS} is now the {name} preset; {len(changed)} parameters changed.")
    if copy:
        print(f"What it held was not committed, and is kept in {copy}")
