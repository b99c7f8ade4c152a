"""Train the captioner, and write its folder and its curves."""

from pathlib import Path

import pyarrow.compute as pc
import torch

from vqa_pipeline.captioning.examples import CaptionExamples, short_captions
from vqa_pipeline.captioning.saved import CaptionerManifest, SavedCaptioner, build_captioner
from vqa_pipeline.captioning.settings import DATA, CaptionerSettings
from vqa_pipeline.captioning.training import train_captioner
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.controls import fingerprint_texts
from vqa_pipeline.extractors.vgg_stem import VggStem
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.io.files import read_json
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.pipeline.runner import checkpoint_folder, run_stage
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import Hardware, choose_hardware
from vqa_pipeline.text.tokens import list_words
from vqa_pipeline.training.trainer import write_curve


def main() -> None:
    train_into(
        "caption_train", CaptionerSettings.read(), DATA / "model", Path("captioning/training.csv")
    )


def train_into(stage: str, settings: CaptionerSettings, out: Path, curves: Path) -> None:
    hardware = choose_hardware(settings.train.precision)
    machine = (hardware.device.type, hardware.precision, torch.__version__)
    with checkpoint_folder(stage, *machine) as folder:
        model, examples, val = set_up(settings, hardware)
        weights = sum(tensor.numel() for tensor in model.network.parameters())
        print(f"Training {weights:,} weights on {len(examples.pictures):,} pictures, on {hardware}")
        curve = train_captioner(
            model.network, examples, val, settings.train, hardware, Checkpoint(folder)
        )
        model.save(out)
        write_curve(curves, curve, "val_perplexity")


def set_up(
    settings: CaptionerSettings, hardware: Hardware
) -> tuple[SavedCaptioner, CaptionExamples, CaptionExamples | None]:
    """The captioner as training starts, what it learns from, and val if there is one."""
    table, store = read_table(DATA / "tables/captions.parquet"), FeatureStore(DATA / "features")
    table, most = table.filter(store.has_pictures_of(table)), settings.words.max_words
    is_trained = pc.field("split") == "train"
    if left_out := read_json(DATA / "images/left_out.json", list):
        is_trained &= ~pc.field("image_id").isin(left_out)
    image_ids, sentences = short_captions(usable := table.filter(is_trained), most)
    if not sentences:
        raise InputError(
            f"nothing is left to learn from: {len(left_out):,} training pictures are also in a val "
            f"or test split, and no other has a caption of at most {most} words"
        )
    words = list_words(sentences, settings.words.min_count, "captioner.words.min_count")
    print(
        f"{len(sentences):,} of {len(usable):,} training captions have at most {most} words, "
        f"and give a vocabulary of {len(words) - 2:,}"
    )
    examples = CaptionExamples.of(store, image_ids, sentences, words)
    val = short_captions(table.filter(pc.field("split") == "val"), most)

    stem = VggStem(store.manifest.extractor.settings["network"], hardware)
    if stem.identity.unpinned() != store.manifest.extractor.unpinned():
        raise InputError(f"{store.folder} was made by other weights; run `vqa clean`")
    manifest = CaptionerManifest(
        cbam=settings.cbam,
        recurrence=settings.recurrence,
        layers=settings.layers.model_dump(),
        max_words=most,
        extractor=stem.identity,
        feature_precision=store.manifest.precision,
        train=settings.train.model_dump(),
        words=words,
    )
    torch.manual_seed(settings.train.seed)
    keys = [store.content_keys[row] for row in examples.pictures]
    network = build_captioner(manifest, stem, hardware.dtype)
    trained_on = fingerprint_texts(keys, [""] * len(keys), {}).select(["picture", "question"])
    model = SavedCaptioner(manifest, network, stem, trained_on)
    return model, examples, CaptionExamples.of(store, *val, words) if val[0] else None


if __name__ == "__main__":
    run_stage("caption_train", main)
