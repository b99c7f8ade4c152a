"""The extractor that goes with a saved model, and a folder that holds them both."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import safetensors.torch
import torch
from PIL import Image

from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.extract import GRID_FILE, Extractor, load_extractor
from vqa_pipeline.extractors.settings import FeatureSettings, require_detectron2
from vqa_pipeline.features.record import Regions
from vqa_pipeline.inference.manifest import (
    CAPTIONER_FILE,
    CAPTIONER_FOLDER,
    DETECTOR_FOLDER,
    ModelManifest,
    read_manifest,
)
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.checksums import damaged
from vqa_pipeline.io.files import replacing, require_free
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.paths import PROJECT
from vqa_pipeline.params import PARAMS, read_yaml

if TYPE_CHECKING:
    from vqa_pipeline.captioning.captioner import Captioner

# The two settings in which bottom-up features were published.
PUBLISHED = {"visual_genome": (10, 100), "visual_genome_36": (36, 36)}


def extractor_for(
    folder: Path, manifest: ModelManifest, name: str | None = None, keep_in: Path | None = None
) -> Extractor:
    """The model's own extractor, or the one that the user names for a model that has none.

    A named detector's files are put in `keep_in`.
    """
    own = manifest.stand_in or manifest.extractor
    if name and manifest.extractor.kind != "files":
        raise InputError(f"{folder} has an extractor of its own, so no other can be named")
    if name in PUBLISHED:
        with tempfile.TemporaryDirectory() as scratch:
            return _published(name, keep_in or Path(scratch, DETECTOR_FOLDER))
    if name:
        if not Path(name).is_dir():
            raise InputError(f"the extractor {name} is not {', '.join(PUBLISHED)} or a folder")
        return extractor_for(Path(name), read_manifest(Path(name)))
    if own.kind == "files":
        raise InputError(
            f"{folder} was trained on imported features, so what made them is not known. Name it "
            f"with --extractor: {', '.join(PUBLISHED)}, or the folder of a model that has it"
        )

    settings = FeatureSettings.read(_base_params()).as_used_by(own)
    grid = folder / DETECTOR_FOLDER / GRID_FILE
    if grid.exists() and hash_file(grid) != own.weights_sha256:
        raise damaged(grid)
    extractor = load_extractor(own.kind, settings, folder / DETECTOR_FOLDER)
    if extractor.identity.unpinned() != own.unpinned():
        raise InputError(
            f"the {own.kind} extractor here is not the one that {folder} was trained on"
        )
    if manifest.feature_precision != extractor.hardware.precision:
        extractor.hardware = replace(extractor.hardware, dtype=torch.float32)
    return extractor


def captioner_in(folder: Path, part: str = CAPTIONER_FOLDER) -> "Captioner":
    from vqa_pipeline.captioning.captioner import Captioner

    return Captioner(folder / part)


def require_width(regions: Regions, manifest: ModelManifest) -> None:
    width, expected = regions.features.shape[1], manifest.sizes.feature_width
    if width != expected:
        raise InputError(f"the extractor gives {width} features, and the model takes {expected}")


def export_model(folder: Path, out: Path, name: str | None, code: str | None = None) -> None:
    """Copies, not links: what is done to the export must not reach DVC's cache."""
    require_free(out)
    if (folder / CAPTIONER_FILE).exists():
        captioner_in(folder, "").model.save(out.resolve(), with_vgg=True)
        return
    model = SavedModel.load(folder, code)
    with tempfile.TemporaryDirectory() as scratch, replacing(out.resolve()) as partial:
        extractor: Any = extractor_for(folder, model.manifest, name, Path(scratch, DETECTOR_FOLDER))
        if name:
            require_width(extractor(Image.new("RGB", (64, 64))), model.manifest)
            changes = {
                "stand_in": extractor.identity,
                "feature_precision": extractor.hardware.precision,
            }
            model = replace(model, manifest=msgspec.structs.replace(model.manifest, **changes))
        model.save(partial, with_encoder=True)
        if (folder / CAPTIONER_FOLDER).exists():
            captioner_in(folder).model.save(partial / CAPTIONER_FOLDER, with_vgg=True)
        if extractor.identity.kind == "regions":
            home = Path(scratch) if name in PUBLISHED else Path(name or folder)
            shutil.copytree(
                home / DETECTOR_FOLDER, partial / DETECTOR_FOLDER, copy_function=shutil.copyfile
            )
        elif extractor.identity.kind == "grid":
            weights = extractor.network.to(
                "cpu", memory_format=torch.contiguous_format
            ).state_dict()
            (partial / DETECTOR_FOLDER).mkdir()
            (partial / DETECTOR_FOLDER / GRID_FILE).write_bytes(safetensors.torch.save(weights))


def _published(name: str, folder: Path) -> Extractor:
    """In float32, since no first pictures have been checked. A workspace may say where it lies."""
    require_detectron2()
    from vqa_pipeline.extractors.faster_rcnn.network import save_detector
    from vqa_pipeline.extractors.faster_rcnn.published import convert_checkpoint
    from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings

    detector = DetectorSettings.read(_base_params())
    if PARAMS.exists() and "detector" in read_yaml(PARAMS):
        detector = detector.model_copy(
            update={"visual_genome": DetectorSettings.read().visual_genome}
        )
    save_detector(folder, *convert_checkpoint(detector))
    least, most = PUBLISHED[name]
    changes = {"min_regions": least, "max_regions": most, "precision": "float32"}
    settings = FeatureSettings.read(_base_params()).model_copy(update=changes)
    return load_extractor("regions", settings, folder)


def _base_params() -> dict[str, Any]:
    return read_yaml(PROJECT / "presets" / "base.yaml")
