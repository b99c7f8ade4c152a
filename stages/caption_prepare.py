"""Turn the captions into Parquet tables."""

from vqa_pipeline.captioning.dataset import (
    caption_tables,
    draw_captioned_scenes,
    read_caption_files,
)
from vqa_pipeline.captioning.settings import DATA, CaptionSettings
from vqa_pipeline.io.files import replacing_folder
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.io.resources import check_stamp
from vqa_pipeline.pipeline.runner import run_stage


def main() -> None:
    settings = CaptionSettings.read()
    with replacing_folder(DATA / "scenes") as folder:
        if settings.format == "scenes":
            captions = list(draw_captioned_scenes(folder, settings.scenes))
        else:
            captions = list(read_caption_files(settings))
            (folder / "unused").touch()  # DVC wants every output, and warns of an empty one
    check_stamp("captions", list(settings.files().values()), DATA / "sources")
    tables = caption_tables(captions, settings)
    with replacing_folder(DATA / "tables") as folder:
        for name, table in tables.items():
            write_table(folder / f"{name}.parquet", table)
    print(f"{len(tables['captions']):,} captions of {len(tables['pictures']):,} pictures")


if __name__ == "__main__":
    run_stage("caption_prepare", main)
