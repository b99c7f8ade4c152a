"""Score both captioners, and write the COCO result file."""

from pathlib import Path

from vqa_pipeline.captioning.saved import load_with_plain
from vqa_pipeline.captioning.scoring import score_captioners
from vqa_pipeline.captioning.settings import DATA, CaptionerSettings
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.files import write_json
from vqa_pipeline.io.parquet import in_splits, read_table, write_table
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.pipeline.stamps import read_stamp


def main() -> None:
    settings = CaptionerSettings.read()
    split, meteor = settings.evaluate.split, read_stamp("caption_evaluate")["meteor"]
    table = read_table(DATA / "tables/captions.parquet")
    table = in_splits(table, [split], "captioner.evaluate.split", "captions")
    store, seed = FeatureStore(DATA / "features"), settings.evaluate.seed
    scores, results = score_captioners(load_with_plain(), table, store, settings.beam, meteor, seed)

    write_table(DATA / "results/captions.parquet", results)
    coco = [
        {
            "image_id": row["image_id" if row["number"] is None else "number"],
            "caption": row["caption"],
        }
        for row in results.to_pylist()
    ]
    for name in ("val", "test"):  # DVC needs every output, so one is empty
        write_json(DATA / f"results/{name}.json", coco if name == split else [], indent=-1)
    write_json(Path("captioning/scores.json"), scores)

    print(f"On the {scores['pictures']:,} pictures of {split}, and for the plain M-RNN")
    for name, plain in scores["plain"].items():
        print(f"  {name:<16}{scores[name]:8.3f}{plain:8.3f}")
    if "shuffled_images" in scores:
        print(f"  shuffled_images {scores['shuffled_images']:8.3f}  (CIDEr)")
    if settings.evaluate.meteor and not meteor:
        print("METEOR is left out, because its official program needs Java and there is none")


if __name__ == "__main__":
    run_stage("caption_evaluate", main)
