"""Caption the VQA pictures for RADA, if model.descriptions is captions."""

import tempfile
from pathlib import Path

import pyarrow as pa

from vqa_pipeline.captioning.decoding import caption_store
from vqa_pipeline.captioning.extraction import extract_maps
from vqa_pipeline.captioning.saved import SavedCaptioner
from vqa_pipeline.captioning.settings import DATA, CaptionerSettings
from vqa_pipeline.datasets.image_index import TO_DESCRIBE, listed_pictures
from vqa_pipeline.datasets.schema import DESCRIPTIONS
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.inference.manifest import CAPTIONER_FOLDER
from vqa_pipeline.io.files import replacing_folder
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.paths import kept_work
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.runner import run_stage


def main() -> None:
    listed = read_table(TO_DESCRIBE / f"{ModelSettings.read().descriptions}.parquet")
    with replacing_folder(Path("data/descriptions/captions")) as out:
        captions = describe(listed, out / CAPTIONER_FOLDER) if len(listed) else {}
        table = pa.table([list(captions), list(captions.values())], DESCRIPTIONS)
        write_table(out / "descriptions.parquet", table)


def describe(listed: pa.Table, copy: Path) -> dict[str, str]:
    """The `copy` of the captioner goes into RADA's folder, to describe new pictures alike."""
    settings = CaptionerSettings.read()
    model = SavedCaptioner.load(DATA / "model").with_beam(settings.beam)
    model.save(copy)
    pictures = listed_pictures(listed, DatasetSettings.read())
    kept_work().mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept_work()) as scratch:
        extract_maps(Path(scratch, "store"), pictures, model.stem, settings.picture)
        store = FeatureStore(Path(scratch, "store"))
        return caption_store(model, store, list(store))


if __name__ == "__main__":
    run_stage("caption_describe", main)
