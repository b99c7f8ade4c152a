"""Presets: what an experiment changes from presets/base.yaml, which holds every parameter."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from vqa_pipeline.captioning.settings import CaptionerSettings, CaptionSettings
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.settings import EvaluateSettings
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.io.files import write_bytes
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import PARAMS, leaves, read_yaml, unknown_parameter
from vqa_pipeline.text.settings import AnswerSettings, QuestionSettings, VocabSettings
from vqa_pipeline.training.settings import TrainSettings

YAML_VALUE = re.compile(
    r"""[\[{"'].*|~?|null|true|false|[-+]?\.?[0-9][0-9_.]*(e[-+]?[0-9]+)?""", re.I | re.S
)


def compose(name: str, assignments: Sequence[str] = ()) -> dict[str, Any]:
    """The parameters of a preset, with base.yaml's comments and any `KEY=VALUE` on top."""
    # A workspace's own presets stand beside the project's, and win over them.
    folders = (PROJECT / "presets", Path("presets"))
    files = {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}
    params = read_yaml(files["base"], keep_comments=True)
    for key, value in (_changes(files, name) | dict(map(parse_assignment, assignments))).items():
        assign(params, key, value)
    check_params(params)
    return params


def _changes(files: dict[str, Path], name: object) -> dict[str, Any]:
    """A preset may name others as `extends`, and add to their changes."""
    if not isinstance(name, str) or name not in files:
        raise InputError(f"there is no preset named {name}; choose from {', '.join(files)}")
    changes = dict(leaves(read_yaml(files[name], keep_comments=True)))
    extended = changes.pop("extends", None) or []
    others = {other: path for other, path in files.items() if other != name}
    inherited: dict[str, Any] = {}
    for parent in extended if isinstance(extended, list) else [extended]:
        inherited |= _changes(others, parent)
    return inherited | changes


def assign(params: dict[str, Any], key: str, value: Any) -> None:
    known = [name for name, _ in leaves(params)]
    if key not in known and not f"{key}.".startswith("model.options."):
        raise InputError(unknown_parameter(key, known))
    *groups, last = key.split(".")
    for group in groups:
        params[group] = params.get(group) or {}
        params = params[group]
    params[last] = value


def parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"{assignment!r} must have the form KEY=VALUE")
    # YAML would take # for a comment and | for a block, so only these forms are given to it.
    if not re.fullmatch(YAML_VALUE, text.strip()) or text.isspace():
        return key.strip(), text.strip() or text
    try:
        return key.strip(), YAML().load(text)
    except YAMLError:
        raise InputError(
            f"the value in {assignment!r} is not valid YAML; put quotes round it if it is text"
        ) from None


def write_params(path: Path, params: dict[str, Any]) -> None:
    write_bytes(path, as_yaml(params))


def as_yaml(params: dict[str, Any]) -> bytes:
    yaml, text = YAML(), io.BytesIO()
    yaml.width = 1000
    yaml.representer.add_representer(
        type(None),
        lambda representer, _: representer.represent_scalar("tag:yaml.org,2002:null", "null"),
    )
    yaml.dump(params, text)
    return text.getvalue()


SECTIONS = (
    DatasetSettings,
    DetectorSettings,
    FeatureSettings,
    VocabSettings,
    QuestionSettings,
    AnswerSettings,
    ModelSettings,
    TrainSettings,
    EvaluateSettings,
)
CAPTION_SECTIONS = (CaptionSettings, CaptionerSettings)  # only that pipeline needs them


def check_params(params: dict[str, Any]) -> None:
    names = [settings.section for settings in (*SECTIONS, *CAPTION_SECTIONS)]
    for name in params:
        if name not in names:
            raise InputError(f"{PARAMS}: {unknown_parameter(str(name), names)}")
    for settings in (*SECTIONS, *(some for some in CAPTION_SECTIONS if some.section in params)):
        settings.read(params)
    EvaluateSettings.read(params).require_held_out(TrainSettings.read(params).splits)
