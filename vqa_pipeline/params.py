"""Reading params.yaml. Each section's fields are declared beside the code that they control."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from vqa_pipeline.errors import InputError

PARAMS = Path("params.yaml")

Split = Literal["train", "val", "test", "extra", "extra_val"]
OneOrMore = str | list[str]
Precision = Literal["auto", "float32", "bfloat16"]
Rate = Annotated[float, Field(ge=0, le=0.99)]


class Settings(BaseModel):
    """A group of parameters. Unknown keys and values of the wrong type are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
    section: ClassVar[str]

    @classmethod
    def read(cls, params: dict[str, Any] | None = None) -> Self:
        params = read_yaml(PARAMS) if params is None else params
        if cls.section not in params:
            raise InputError(f"{PARAMS}: the section {cls.section} is missing")
        try:
            return cls.model_validate(params[cls.section])
        except ValidationError as error:
            raise InputError(f"{PARAMS}: {_explain(cls, error)}") from None


def read_yaml(path: Path, keep_comments: bool = False) -> dict[str, Any]:
    return parse_yaml(path.read_bytes(), path, keep_comments)


def parse_yaml(data: bytes, name: object, keep_comments: bool = False) -> dict[str, Any]:
    if bare := re.search(rb"^ *(\w+): +#( +#.*)?[ \r]*$", data, re.MULTILINE):
        raise InputError(f"{name}: # begins a comment, so write {bare[1].decode()}: '#' or null")
    # ruamel reads YAML 1.2, as DVC does. PyYAML would take 1e-4 for a string.
    try:
        content = YAML(typ="rt" if keep_comments else "safe", pure=True).load(data)
    except (YAMLError, ValueError) as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{name} must hold sections of parameters")
    return content


def leaves(params: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value, under its dotted name."""
    for key, value in params.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def as_list(value: OneOrMore | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def unknown_parameter(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"{name} is not a parameter" + (f" (did you mean {close[0]}?)" if close else "")


def _names(group: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in group.model_fields.items():
        yield f"{prefix}.{name}"
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _names(field.annotation, f"{prefix}.{name}")


def _explain(settings: type[Settings], error: ValidationError) -> str:
    section = settings.section
    faults = {".".join(map(str, (section, *fault["loc"]))): fault for fault in error.errors()}
    for name, fault in faults.items():
        if fault["type"] == "extra_forbidden":
            return unknown_parameter(name, list(_names(settings, section)))
    name, fault = next(iter(faults.items()))
    if fault["type"] == "missing":
        return f"{name} is missing"
    if fault["type"] == "value_error":
        return f"{name}: {fault['ctx']['error']}"
    name = name.removesuffix(".str")  # the first of the types that a OneOrMore may have
    return f"{name} is {fault['input']!r}, but {fault['msg'].replace('Input', 'it', 1)}"
