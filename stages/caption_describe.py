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
from vqa_pipeline.io.files import link_outputs
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.paths import CAPTIONER_FILES, kept_work
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.runner import run_stage

OUT = Path("data/descriptions/captions")


def main() -> None:
    listed = read_table(TO_DESCRIBE / f"{ModelSettings.read().descriptions}.parquet")
    copy = OUT / CAPTIONER_FOLDER  # which goes into RADA's folder, to describe new pictures alike
    link_outputs(None, copy, CAPTIONER_FILES)
    captions = describe(listed, copy) if len(listed) else {}
    table = pa.table([list(captions), list(captions.values())], DESCRIPTIONS)
    # `train` depends on this table alone, and must see a new captioner that gives the old captions.
    table = table.replace_schema_metadata({"captioner": hash_file(copy / CAPTIONER_FILES[0])})
    write_table(OUT / "descriptions.parquet", table)


def describe(listed: pa.Table, copy: Path) -> dict[str, str]:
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
