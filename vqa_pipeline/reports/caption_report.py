"""The report of a captioner beside the plain M-RNN: a single HTML file that needs nothing else."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from PIL import Image

from vqa_pipeline.captioning.examples import as_maps
from vqa_pipeline.captioning.grad_cam import class_heats, word_heats
from vqa_pipeline.captioning.picture_network import VggTop
from vqa_pipeline.captioning.saved import SavedCaptioner
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.reports.charts import line_chart
from vqa_pipeline.reports.drawing import data_address, draw_heat, fit
from vqa_pipeline.reports.gallery import SIDE, Gallery, varied
from vqa_pipeline.reports.rendering import render
from vqa_pipeline.text.treebank import treebank_words

SHOWN, EXPLAINED, HEAT_SIDE, LONGEST_CHARTED = 12, 4, 208, 40
OURS, PLAIN = "This model", "Plain M-RNN"


def make_caption_report(
    models: tuple[SavedCaptioner, SavedCaptioner],
    store: FeatureStore,
    results: pd.DataFrame,
    scores: dict[str, Any],
    curves: tuple[pd.DataFrame, pd.DataFrame],
    gallery: Gallery,
) -> str:
    """`models` and `curves` are the captioner's, then the plain one's."""
    texts = {OURS: results["caption"], PLAIN: results["plain_caption"]}
    texts["References"] = results["references"].explode()
    charts = {"Caption lengths in words, % of captions": line_chart(_lengths(texts))}
    for title, column in (("Perplexity on val", "val_perplexity"), ("Training loss", "loss")):
        lines = [curve.set_index("epoch")[column] for curve in curves]
        if lines[0].notna().all():
            charts[f"{title}, by epoch"] = line_chart(dict(zip((OURS, PLAIN), lines, strict=True)))

    rows, explained = varied(results, SHOWN), list[dict[str, Any]]()
    for row in rows:
        picture = gallery.picture(row["image_id"])
        row["picture"] = picture and data_address(fit(picture, SIDE))
        if picture and row["image_id"] in store and len(explained) < EXPLAINED:
            explained.append(_explain(row, picture, store[row["image_id"]], models))
    weights = sum(tensor.numel() for tensor in models[0].network.parameters())
    return render(
        "captions.html",
        manifest=models[0].manifest,
        weights=weights,
        scores=scores,
        charts=charts,
        rows=rows,
        explained=explained,
    )


def _lengths(texts: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    lengths = {name: own.map(treebank_words).map(len) for name, own in texts.items()}
    counts = {name: own.clip(upper=LONGEST_CHARTED).value_counts() for name, own in lengths.items()}
    frame = pd.DataFrame(counts)
    frame = frame.reindex(range(frame.index.min(), frame.index.max() + 1)).fillna(0)
    return dict((100 * frame / frame.sum()).round(1).items())


def _explain(
    row: dict[str, Any],
    picture: Image.Image,
    cached: Regions,
    models: tuple[SavedCaptioner, SavedCaptioner],
) -> dict[str, Any]:
    def drawn(heat: Any) -> str:
        return data_address(draw_heat(picture, heat, HEAT_SIDE))

    maps, strips = as_maps([cached]).to(models[0].stem.hardware.device), {}
    if isinstance(top := models[0].network.picture, VggTop):
        heats = class_heats(top, maps)[: 1 + models[0].manifest.cbam]
        strips[f"ImageNet class: {heats[0].name}"] = [
            (f"{title} P={one.score:.3f}", drawn(one.heat))
            for title, one in zip(("VGG-16", "with CBAM"), heats, strict=False)
        ]
    captions = {OURS: row["caption"].split(), PLAIN: row["plain_caption"].split()}
    for (name, words), model in zip(captions.items(), models, strict=True):
        maps_of_words = word_heats(
            model.network, maps, list(map(model.manifest.words.index, words))
        )
        title = f"{name}, {'with' if model.manifest.cbam else 'without'} CBAM"
        strips[title] = list(zip(words, map(drawn, maps_of_words), strict=True))
    return {"image_id": row["image_id"], "strips": strips}
