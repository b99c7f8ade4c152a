"""Give each picture a key made of its content, and choose those not to learn from. Always runs."""

from pathlib import Path

from vqa_pipeline.captioning.held_out import pictures_to_leave_out
from vqa_pipeline.captioning.settings import DATA, SPLITS, CaptionerSettings, CaptionSettings
from vqa_pipeline.datasets.appearance import appearance_table
from vqa_pipeline.datasets.image_index import TO_DESCRIBE, listed_pictures, with_keys
from vqa_pipeline.datasets.image_names import coco_number
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import encode_json, write_bytes
from vqa_pipeline.io.near_copies import by_key, workspace_appearances
from vqa_pipeline.io.parquet import encode_table, in_splits, read_table
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.runner import run_stage


def main() -> None:
    for path, content in outputs().items():
        write_bytes(path, content)


def outputs() -> dict[Path, bytes]:
    captions = read_table(DATA / "tables/captions.parquet")
    in_splits(
        captions, [CaptionerSettings.read().evaluate.split], "captioner.evaluate.split", "captions"
    )
    settings = CaptionSettings.read()
    pictures = with_keys(read_table(DATA / "tables/pictures.parquet"), settings, True)
    described = read_table(TO_DESCRIBE / f"{ModelSettings.read().descriptions}.parquet")
    is_genome = len(described) and DatasetSettings.read().format == "visual_genome"
    if is_genome and any(map(coco_number, pictures["name"].to_pylist())):
        raise InputError(
            "many of Visual Genome's pictures are COCO's under other numbers, so a captioner that "
            "learns from COCO would see those of val. Give it captions of Visual Genome's own files"
        )
    appearances = workspace_appearances() if len(described) else {}
    if not any(place.is_remote for split in SPLITS for place in settings.images(split)):
        appearances |= by_key(appearance_table(listed_pictures(pictures, settings)))
    if left_out := pictures_to_leave_out(captions, pictures, described, appearances):
        print(
            f"{len(left_out):,} training pictures are left out, since a val or test split has them"
        )
    out = DATA / "images"
    return {
        out / "pictures.parquet": encode_table(pictures),
        out / "left_out.json": encode_json(left_out),
    }


if __name__ == "__main__":
    run_stage("caption_images", main)
