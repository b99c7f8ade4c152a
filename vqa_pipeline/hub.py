"""Models of huggingface.co, named as NAME or NAME@revision."""

import re
from pathlib import Path

COMMIT = re.compile("[0-9a-f]{40}")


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
