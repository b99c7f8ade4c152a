"""Models of huggingface.co, named as NAME or NAME@revision."""

import re
from pathlib import Path

import msgspec

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input

COMMIT = re.compile("[0-9a-f]{40}")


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


ENCODER_FILES = [
    *("config.json", "model*.safetensors*", "tokenizer*", "*tokens*.json"),
    *("vocab.*", "merges.txt", "s*piece*.model"),
]


def encoder_files(folder: Path) -> list[Path]:
    files = sorted({file for pattern in ENCODER_FILES for file in folder.glob(pattern)})
    if folder / "config.json" not in files or not any("safetensors" in f.name for f in files):
        raise InputError(f"model.text_encoder ({folder}) needs config.json and model.safetensors")
    return files


def local_encoder(name: str) -> Path | None:
    source = Input("model.text_encoder", name)
    return source.path() if not source.is_remote and source.is_here else None
