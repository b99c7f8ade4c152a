"""A captioner's captions and scores on a split, beside the plain M-RNN's and the control."""

from typing import Any

import pyarrow as pa

from vqa_pipeline.captioning.decoding import caption_store
from vqa_pipeline.captioning.examples import CaptionExamples, short_captions
from vqa_pipeline.captioning.metrics import CaptionScorer
from vqa_pipeline.captioning.saved import SavedCaptioner
from vqa_pipeline.captioning.training import perplexity
from vqa_pipeline.evaluation.controls import derangement
from vqa_pipeline.features.reader import FeatureStore


def score_captioners(
    models: tuple[SavedCaptioner, SavedCaptioner],
    table: pa.Table,
    store: FeatureStore,
    beam: int,
    meteor: bool,
    seed: int,
) -> tuple[dict[str, Any], pa.Table]:
    """The scores, and a row for each picture. One that was skipped has an empty caption."""
    grouped = table.group_by(["image_id", "number"], use_threads=False).aggregate(
        [("caption", "list")]
    )
    results = grouped.rename_columns({"caption_list": "references"})
    image_ids = results["image_id"].to_pylist()
    scorer = CaptionScorer(results["references"].to_pylist(), meteor)
    short = short_captions(table.filter(store.has_pictures_of(table)), models[0].manifest.max_words)

    def scored(model: SavedCaptioner) -> tuple[list[str], dict[str, float]]:
        described = caption_store(model.with_beam(beam), store, image_ids)
        captions = [described.get(image_id, "") for image_id in image_ids]
        scores = scorer.scores(captions)
        if short[0]:
            examples = CaptionExamples.of(store, *short, model.manifest.words)
            hardware = model.stem.hardware.exact
            scores["perplexity"] = perplexity(model.network, examples, hardware)
        return captions, scores

    (captions, scores), (plain_captions, plain_scores) = map(scored, models)
    summary = {"split": table["split"][0].as_py(), "pictures": len(image_ids), **scores}
    if len(image_ids) > 1:  # a caption depends on its picture alone, so the captions can move
        moved = [captions[number] for number in derangement(len(captions), seed)]
        summary["shuffled_images"] = scorer.cider(moved)
    if skipped := captions.count(""):
        summary["skipped_pictures"] = skipped
    results = results.append_column("caption", pa.array(captions))
    results = results.append_column("plain_caption", pa.array(plain_captions))
    return summary | {"plain": plain_scores}, results
