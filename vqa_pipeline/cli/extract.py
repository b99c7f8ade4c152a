"""vqa extract"""

import tempfile
from pathlib import Path

from vqa_pipeline.datasets.image_index import all_pictures
from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.extractors.extract import Extractor, load_extractor
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.filling import FaultPolicy, extract_store
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.features import FeatureStore, layout
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.dvc_api import run_dvc
from vqa_pipeline.pipeline.sources import Plan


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
    extract_store(out.resolve(), pictures, extractor, FeatureSettings.read().precision, policy)
    print(f"The features are in {out}")


def _is_empty_or_a_store(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    files = {path for path in folder.rglob("*") if not path.is_dir()}
    others = files - set(folder.glob(f"{layout.SHARD_FOLDER}/*.lmdb"))
    return not files or others == {folder / layout.MANIFEST_FILE, folder / layout.INDEX_FILE}


def workspace_extractor() -> Extractor:
    """The extractor that params.yaml describes. Only a trained detector needs any stage to run."""
    plan, settings = Plan.of(read_yaml(PARAMS)), FeatureSettings.read()
    if plan.feature_source == "files":
        raise InputError("features.source is files, so this workspace has no extractor")
    if plan.note:
        print(plan.note)
    if plan.saved_extractor:
        settings = settings.as_used_by(plan.saved_extractor)
    with tempfile.TemporaryDirectory() as scratch:
        detector = Path(scratch, "detector")
        if plan.detector_source == "saved":
            detector = plan.inputs["checkpoint"][0].path().parent
        elif plan.detector_source == "train":
            run_dvc("repro", "detector")
            detector = Path("data/detector")
        elif plan.detector_source:
            from vqa_pipeline.extractors.faster_rcnn.network import save_detector
            from vqa_pipeline.extractors.faster_rcnn.published import convert_checkpoint

            save_detector(detector, *convert_checkpoint(DetectorSettings.read()))
        return load_extractor(plan.feature_source, settings, detector)
