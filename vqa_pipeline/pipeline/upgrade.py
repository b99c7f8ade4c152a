"""Carrying the features, detector and stages of a workspace of an older release into this one."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from vqa_pipeline.extractors.faster_rcnn.cache import (
    ORIGIN,
    DetectorOrigin,
    recipe_of,
    write_detector_origin,
)
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.features.cache import cache_folder_of, cache_name
from vqa_pipeline.features.origin import Origin, origin_file
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import is_written, read_checksummed, write_checksummed
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.stages import outputs_of, path_of

SCENES = ("data/scenes", "data/captioning/scenes")


def upgrade_kept_work() -> None:
    """Its notes get the names by which the caches now look for them."""
    for store, section in (
        ("data/features", "features"),
        ("data/captioning/features", "captioner"),
    ):
        if not (
            is_written(note := origin_file(Path(store))) and Path(store, "store.json").exists()
        ):
            continue
        if "-" not in (origin := read_checksummed(note, Origin)).cache:
            manifest, params = FeatureStore(store).manifest, read_yaml(PARAMS)[section]
            precision = manifest.precision and params.get("picture", params)["precision"]
            name = cache_name([manifest.extractor.unpinned(), precision], origin.cache)
            with suppress(FileNotFoundError):
                shutil.move(cache_folder_of(origin.cache), cache_folder_of(name))
            write_checksummed(note, msgspec.structs.replace(origin, cache=name, checksum=BLANK))

    source = Path("data/sources/detector_source.json")
    if source.exists() and source.read_text().strip() == '"train"' and not ORIGIN.exists():
        with suppress(FileNotFoundError, KeyError):
            ran = read_yaml(Path("dvc.lock"))["stages"]["detector"]
            used = {key.split(".")[1]: value for key, value in ran["params"][str(PARAMS)].items()}
            settings = DetectorSettings.read({"detector": read_yaml(PARAMS)["detector"] | used})
            boxed = {dep["path"]: dep["md5"] for dep in ran["deps"]}["data/images/boxed.parquet"]
            write_detector_origin(DetectorOrigin(recipe_of(settings, boxed), "0.3", "", None))
    source.unlink(missing_ok=True)


def split_folder_outputs(theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """Outputs that were whole folders give way to their files, which take over their options."""
    files = [Path(out) for stage in ours.values() for out in outputs_of(stage)]
    folders = {*(folder for file in files for folder in file.parents), *map(Path, SCENES)}
    own = {name: theirs[name] for name in ours if name in theirs}
    old = [
        o for stage in own.values() for o in stage.get("outs", ()) if Path(path_of(o)) in folders
    ]
    gone = [*map(path_of, old), "data/descriptions/${model.descriptions}"] if old else []
    for name, stage in own.items():
        for out in (out for out in old if out in stage.get("outs", ())):
            stage["outs"].remove(out)
            inside = (
                new for new in ours[name]["outs"] if path_of(new).startswith(f"{path_of(out)}/")
            )
            if not isinstance(out, str):
                stage["outs"] += [{path_of(new): dict(out[path_of(out)])} for new in inside]
        for dep in list(stage.get("deps", ())):
            if any(map(Path(dep).is_relative_to, gone)):
                stage["deps"].remove(dep)


def keep_persisting(theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """DVC deletes an output that does not persist, with any file of the user's inside it."""
    persisting = {path_of(out) for out in ours["outs"] if not isinstance(out, str)}
    for place, out in enumerate(theirs["outs"]):
        if (path := path_of(out)) in persisting:
            options = {} if isinstance(out, str) else dict(out[path])
            theirs["outs"][place] = {path: options | {"persist": True}}
