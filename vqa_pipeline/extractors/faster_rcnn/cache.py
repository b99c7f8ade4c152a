"""Trained detectors, kept by their parameters and pictures.

After the code has changed, one is reused if a few trial steps still give what they gave.
"""

import hashlib
from os.path import getmtime
from pathlib import Path

import msgspec
import numpy as np

from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.io.checksums import BLANK
from vqa_pipeline.io.files import (
    is_written,
    link_outputs,
    read_checksummed,
    read_json,
    write_bytes,
    write_checksummed,
)
from vqa_pipeline.io.hashing import hash_file, hash_of
from vqa_pipeline.io.paths import DETECTOR_FILES, kept_work

DETECTOR, ORIGIN = Path("data/detector"), Path("data/detector_origin.json")
BOXED = Path("data/images/boxed.parquet")
ROUNDING_ELSEWHERE = 1e-3


class DetectorOrigin(msgspec.Struct):
    recipe: str
    code: str
    machine: str  # empty for a GPU, which does not repeat its rounding
    trial: list[float] | None  # release 0.3 made none
    manifest_sha256: str = ""  # of its detector.json, so that no other detector can pass for it
    checksum: str = BLANK

    def agrees_with(self, new: "DetectorOrigin") -> bool:
        tolerance = 0 if self.machine and self.machine == new.machine else ROUNDING_ELSEWHERE
        ours, theirs = self.trial or [], new.trial or []
        return len(ours) == len(theirs) and np.allclose(ours, theirs, tolerance, 0)


def recipe_of(settings: DetectorSettings, boxed_md5: str | None = None) -> str:
    boxed_md5 = boxed_md5 or hashlib.md5(BOXED.read_bytes(), usedforsecurity=False).hexdigest()
    used = settings.model_dump(include={"short_side", "long_side", "network", "training"})
    return hash_of([used, boxed_md5])[:16]


def write_detector_origin(origin: DetectorOrigin) -> None:
    own = {"manifest_sha256": hash_file(DETECTOR / DETECTOR_FILES[0]), "checksum": BLANK}
    write_checksummed(ORIGIN, msgspec.structs.replace(origin, **own))


def keep_detector() -> None:
    """The workspace's, which may have been pulled. DVC deletes it before it is made again."""
    if not is_written(ORIGIN):
        return
    origin = read_checksummed(ORIGIN, DetectorOrigin)
    note = kept_work() / "detectors" / f"{origin.recipe}-{origin.code}" / ORIGIN.name
    is_kept = all((note.parent / name).exists() for name in (note.name, *DETECTOR_FILES))
    if not (is_kept and note.read_bytes() == ORIGIN.read_bytes()) and _is_sound(DETECTOR, origin):
        link_outputs(DETECTOR, note.parent, DETECTOR_FILES)
        write_bytes(note, ORIGIN.read_bytes())
        for untried in kept_work().glob(f"detectors/{origin.recipe}-0.3/{ORIGIN.name}"):
            if untried != note:  # or it would pass after any later edit
                untried.unlink(missing_ok=True)


def kept_detectors(recipe: str) -> dict[Path, DetectorOrigin]:
    """From the latest."""
    notes = sorted(kept_work().glob(f"detectors/{recipe}-*/{ORIGIN.name}"), key=getmtime)[::-1]
    origins = {note.parent: read_checksummed(note, DetectorOrigin) for note in notes}
    return {folder: origin for folder, origin in origins.items() if _is_sound(folder, origin)}


def _is_sound(folder: Path, origin: DetectorOrigin) -> bool:
    manifest, weights = (folder / name for name in DETECTOR_FILES)
    is_own = (
        manifest.exists() and weights.exists() and hash_file(manifest) == origin.manifest_sha256
    )
    return is_own and read_json(manifest, dict)["weights_sha256"] == hash_file(weights)
