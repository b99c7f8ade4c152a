"""ImageNet networks from timm."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.hub import commit_of, local_folder, split_revision


def load_imagenet(name: str, parameter: str, saved: Path | None = None) -> tuple[Any, str]:
    """The network, and the NAME@commit that will always load these weights.

    They are those in `saved`, or else those that timm downloads.
    """
    try:
        return _load(name, saved)
    except Exception as error:  # timm, the hub's client and its transport each have their own
        raise InputError(f"{parameter} is {name!r}, which timm cannot load: {error}") from None


def hub_name(name: str) -> str:
    """Where huggingface.co has a network that timm knows by this name. Any other name stays."""
    plain, revision = split_revision(name)
    if "/" in plain or local_folder("", name):
        return name
    import timm

    with suppress(RuntimeError):  # an unknown tag
        if (listed := timm.models.get_pretrained_cfg(plain)) and listed.hf_hub_id:
            return listed.hf_hub_id + f"@{revision}" * bool(revision)
    return name


def _load(name: str, saved: Path | None) -> tuple[Any, str]:
    import timm

    plain, revision = split_revision(name)
    source, path = timm.models.parse_model_name(plain)
    listed = None if source else timm.models.get_pretrained_cfg(plain)
    repository = path if source == "hf-hub" else listed and listed.hf_hub_id
    options: dict[str, Any] = {"pretrained": not saved, "checkpoint_path": saved}
    if repository and not saved:
        revision = commit_of(repository, revision)
        name = f"{plain}@{revision}"
        options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{repository}@{revision}"}
    elif revision and not repository:
        raise ValueError("it is not on huggingface.co, and so has no revisions")
    return timm.create_model(name if source else plain, **options).eval(), name
