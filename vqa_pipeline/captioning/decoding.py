"""A captioner's captions of pictures whose maps have been extracted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import torch

from vqa_pipeline.captioning.beam import beam_search
from vqa_pipeline.captioning.examples import PICTURES_AT_ONCE, as_maps
from vqa_pipeline.captioning.saved import SavedCaptioner
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.progress import progress


@dataclass(frozen=True)
class Caption:
    text: str
    log_probability: float


def decode(model: SavedCaptioner, pictures: Iterable[Regions]) -> Iterator[Caption]:
    manifest, waiting = model.manifest, iter(pictures)
    while some := list(islice(waiting, PICTURES_AT_ONCE)):
        with torch.no_grad():
            seen = model.network.see(as_maps(some).to(model.stem.hardware.device))
        for ids, score in zip(
            *beam_search(model.network, seen, manifest.beam, manifest.max_words), strict=True
        ):
            yield Caption(" ".join(manifest.words[word] for word in ids), round(score, 4))


def caption_store(
    model: SavedCaptioner, store: FeatureStore, image_ids: list[str]
) -> dict[str, str]:
    """Of those pictures that the store has."""
    stored = [image_id for image_id in image_ids if image_id in store]
    pictures = (store[image_id] for image_id in progress(stored, "Captioning", "pictures"))
    captions = zip(stored, decode(model, pictures), strict=True)
    return {image_id: caption.text for image_id, caption in captions}
