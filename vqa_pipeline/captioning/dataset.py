"""A caption data set of any format, as the caption and picture tables."""

from collections.abc import Iterator

import pyarrow as pa

from vqa_pipeline.captioning.settings import CaptionSettings
from vqa_pipeline.datasets.captions import Caption, read_captions
from vqa_pipeline.datasets.image_names import folded_stem
from vqa_pipeline.datasets.schema import PICTURES
from vqa_pipeline.datasets.splits import held_out, ranked
from vqa_pipeline.errors import InputError

CAPTIONS = pa.schema(
    {"split": pa.string(), "image_id": pa.string(), "number": pa.int64(), "caption": pa.string()}
)


def read_caption_files(settings: CaptionSettings) -> Iterator[Caption]:
    for split, source in settings.files().items():
        yield from (one._replace(split=one.split or split) for one in read_captions(source, split))


def caption_tables(captions: list[Caption], settings: CaptionSettings) -> dict[str, pa.Table]:
    rows, pictures = [], set()
    for caption, split in zip(captions, _splits(captions, settings), strict=True):
        if split:
            home = settings.home_of(str(caption.split))
            image_id = caption.name if home == "train" else f"{home}:{caption.name}"
            rows.append((split, image_id, caption.number, caption.text))
            pictures.add((image_id, home, caption.name))
    return {
        "captions": pa.table(list(zip(*rows, strict=True)), CAPTIONS),
        "pictures": pa.table(list(zip(*sorted(pictures), strict=True)), PICTURES),
    }


def _splits(captions: list[Caption], settings: CaptionSettings) -> list[str | None]:
    """Each caption's split after captions.holdout and captions.sample, or None if it has none."""
    stems, splits = [folded_stem(one.name) for one in captions], [one.split for one in captions]

    def pictures_of(split: str) -> list[str]:
        return [stem for stem, own in zip(stems, splits, strict=True) if own == split]

    def move(split: str, to: dict[str, str], others: str | None) -> list[str | None]:
        pairs = zip(stems, splits, strict=True)
        return [to.get(stem, others) if own == split else own for stem, own in pairs]

    if settings.holdout and "val" not in splits:
        names = [one.name for one in captions if one.split == "train"]
        held = held_out(names, settings.holdout, "captions.holdout needs captions of")
        splits = move("train", dict.fromkeys(map(folded_stem, held), "val"), "train")

    val, test = settings.sample.val, settings.sample.test or 0
    if test and "test" in splits:
        raise InputError("captions.sample.test draws a test split from val, but there is one")
    if val or test:
        pool = ranked(pictures_of("val"))
        if len(pool) < test + (val or 1):
            raise InputError(f"captions.sample wants more than the {len(pool):,} pictures of val")
        drawn = dict.fromkeys(pool[:test], "test") | dict.fromkeys(pool[test:][:val], "val")
        splits = move("val", drawn, None)
    return splits
