"""Pretrained models: a folder, or one of huggingface.co, named as NAME or NAME@revision."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.downloads import cache_folder
from vqa_pipeline.io.files import fill_folder, read_json, write_bytes
from vqa_pipeline.io.hashing import file_state, hash_file, hash_of
from vqa_pipeline.io.resources import Input

COMMIT = re.compile("[0-9a-f]{40}")
BLIP_VQA = "BlipForQuestionAnswering"
LEAST_BYTES_TO_REMEMBER = 1 << 26
PATTERNS = [
    *("config.json", "model*.safetensors*", "*processor_config.json"),
    *("tokenizer*", "*tokens*.json", "vocab.*", "merges.txt", "s*piece*.model"),
]


class EncoderId(msgspec.Struct, frozen=True):
    sha256: str  # of its files
    revision: str | None  # on huggingface.co


def split_revision(name: str) -> tuple[str, str | None]:
    if name.startswith("local-dir:"):  # timm's name for a folder, which may hold anything
        return name, None
    name, _, revision = name.partition("@")
    return name, revision or None


def commit_of(repository: str, revision: str | None) -> str:
    """What a branch or a tag stands for now or, offline, when it was last fetched."""
    from huggingface_hub import snapshot_download

    if revision and COMMIT.fullmatch(revision):
        return revision
    weights = ["model.safetensors"]  # which are needed next, and which an offline cache has
    return Path(snapshot_download(repository, revision=revision, allow_patterns=weights)).name


class Pretrained:
    """The files of a model that `parameter` names. Nothing here runs it, or any code of its own."""

    is_carried = False  # by a model folder, in which case its name may mean nothing here

    def __init__(self, parameter: str, name: str, folder: Path, revision: str | None) -> None:
        self.parameter, self.name, self.folder, self.revision = parameter, name, folder, revision
        self.files = model_files(parameter, folder)
        self.config: dict[str, Any] = read_json(folder / "config.json", dict)

    def __str__(self) -> str:
        return f"{self.parameter} ({self.name})"

    @classmethod
    def named(cls, parameter: str, name: str, revision: str | None = None) -> Self:
        """A folder, or else a model of huggingface.co. A `revision` wins over the name's."""
        from huggingface_hub import snapshot_download

        if folder := local_folder(parameter, name):
            return cls(parameter, name, folder, None)
        repository, named = split_revision(name)
        try:
            folder = Path(
                snapshot_download(repository, revision=revision or named, allow_patterns=PATTERNS)
            )
        except Exception as error:  # the hub's client and its transport each have their own
            raise InputError(
                f"{parameter} is {name!r}, which is no folder and cannot be fetched: {error}"
            ) from None
        return cls(parameter, name, folder, folder.name)

    @classmethod
    def restored(cls, parameter: str, name: str, identity: EncoderId, copy: Path) -> Self:
        """The very one that a model was trained with: the `copy` in its folder, or else by name."""
        if (copy / "config.json").exists():
            model = cls(parameter, name, copy, identity.revision)
            model.is_carried = True
            if model.identity.sha256 == identity.sha256:  # or `dvc checkout` has left another run's
                return model
        model = cls.named(parameter, name, identity.revision)
        if model.identity.sha256 != identity.sha256:
            raise InputError(
                f"{model.folder} is not the {parameter} that the model was trained with"
            )
        return model

    @cached_property
    def identity(self) -> EncoderId:
        hashes = {file.name: _remembered_hash(file) for file in self.files}
        return EncoderId(hash_of(hashes), self.revision)

    @property
    def pinned(self) -> str:
        """The name that will always stand for these files."""
        return f"{split_revision(self.name)[0]}@{self.revision}" if self.revision else self.name

    @property
    def has_text_tower(self) -> bool:
        """Whether it embeds texts and pictures in one space."""
        return self.config.get("model_type") in ("siglip", "clip")

    @property
    def asks_pictures(self) -> bool:
        """Whether its text encoder attends to the tokens of its own vision tower."""
        return BLIP_VQA in (self.config.get("architectures") or ())


def _remembered_hash(file: Path) -> str:
    """Every stage and command would otherwise read the same gigabytes again."""
    if file.stat().st_size < LEAST_BYTES_TO_REMEMBER or not (state := file_state(file)):
        return hash_file(file)
    memo = cache_folder() / "hashes" / hash_of(state)
    with suppress(OSError):
        return memo.read_text()
    digest = hash_file(file)
    with suppress(OSError, InputError):  # the cache may be read-only or full
        write_bytes(memo, digest.encode())
    return digest


def copy_model(model: Pretrained | None, folder: Path) -> None:
    """With no model, the copy of an earlier one is removed."""
    fill_folder(folder, {file.name: file for file in (model.files if model else ())})


def model_files(parameter: str, folder: Path) -> list[Path]:
    files = sorted({file for pattern in PATTERNS for file in folder.glob(pattern)})
    if folder / "config.json" not in files or not any("safetensors" in f.name for f in files):
        raise InputError(f"{parameter} ({folder}) needs config.json and model.safetensors")
    return files


def local_folder(parameter: str, name: str) -> Path | None:
    source = Input(parameter, name)
    return source.path() if not source.is_remote and source.is_here else None


def is_here(parameter: str, name: str) -> bool:
    """Whether it can be used without a download."""
    from huggingface_hub import try_to_load_from_cache

    if local_folder(parameter, name):
        return True
    repository, revision = split_revision(name)
    with suppress(ValueError):  # no name of a repository
        return isinstance(try_to_load_from_cache(repository, "config.json", revision=revision), str)
    return False


def local_files(parameter: str, name: str | None) -> list[Input]:
    """To stamp a model that is in a user's folder. One of huggingface.co has none."""
    folder = name and local_folder(parameter, name)
    return (
        [Input(parameter, str(file)) for file in model_files(parameter, folder)] if folder else []
    )
