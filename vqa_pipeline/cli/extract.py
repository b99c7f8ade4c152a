"""vqa extract"""

from pathlib import Path

from vqa_pipeline.datasets.image_index import all_pictures
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.extractors.base import Extractor, load_extractor, load_saved_extractor
from vqa_pipeline.extractors.extract import extract_store
from vqa_pipeline.extractors.faster_rcnn.cache import DETECTOR
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features import FeatureStore, layout
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.io.files import replacing_folder
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.dvc_api import run_dvc
from vqa_pipeline.pipeline.sources import resolve_sources


def extract_folder(images: str, out: Path, skip: bool, replace: bool) -> None:
    if out.exists() and not _is_empty_or_a_store(out):
        raise InputError(f"{out} exists and is not a feature store, so it will not be replaced")
    pictures = all_pictures(Input("IMAGES", images))
    old = FeatureStore(out) if (out / layout.MANIFEST_FILE).exists() and not replace else None
    remedy = "Name another folder, or pass --replace"
    if old:
        keys = {picture.key for picture in pictures}
        if lost := [
            name for name, key in zip(old, old.content_keys, strict=True) if key not in keys
        ]:
            raise InputError(f"{out} holds other pictures' features: {some_of(lost)}. {remedy}")
    extractor = workspace_extractor()
    if old and old.manifest.extractor.unpinned() != extractor.identity.unpinned():
        raise InputError(f"{out} holds another extractor's features. {remedy}")
    policy = FaultPolicy(skip, "pass --skip-unreadable")
    with replacing_folder(out.resolve()) as partial:
        extract_store(partial, pictures, extractor, FeatureSettings.read().precision, policy)
    print(f"The features are in {out}")


def _is_empty_or_a_store(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    files = {path for path in folder.rglob("*") if not path.is_dir()}
    others = files - set(layout.shards_in(folder))
    return not files or others == {folder / layout.MANIFEST_FILE, folder / layout.INDEX_FILE}


def workspace_extractor() -> Extractor:
    """The extractor that params.yaml describes. Only a trained detector needs any stage to run."""
    sources, settings = resolve_sources(read_yaml(PARAMS)), FeatureSettings.read()
    if not sources.features.reads_pictures:
        raise InputError("features.source is files, so this workspace has no extractor")
    sources.features.require_libraries()
    if sources.note:
        print(sources.note)
    if saved := sources.saved_extractor:
        return load_saved_extractor(saved, sources.saved_folder, settings.precision)
    if sources.detector == "train":
        run_dvc("repro", "detector")
    elif sources.detector:
        from vqa_pipeline.extractors.faster_rcnn.published import published_extractor

        return published_extractor(DetectorSettings.read(), settings)
    return load_extractor(sources.kind, settings, DETECTOR if sources.detector else None)
