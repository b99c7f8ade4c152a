"""Turn the captions into Parquet tables."""

from vqa_pipeline.captioning.dataset import caption_tables, read_caption_files
from vqa_pipeline.captioning.settings import DATA, CaptionSettings
from vqa_pipeline.io.parquet import write_table
from vqa_pipeline.pipeline.runner import run_stage


def main() -> None:
    settings = CaptionSettings.read()
    tables = caption_tables(list(read_caption_files(settings)), settings)
    for name, table in tables.items():
        write_table(DATA / "tables" / f"{name}.parquet", table)
    print(f"{len(tables['captions']):,} captions of {len(tables['pictures']):,} pictures")


if __name__ == "__main__":
    run_stage("caption_prepare", main)
