"""The text that describes a picture, for a model that reads one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from vqa_pipeline.errors import InputError, some_of
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.progress import progress
from vqa_pipeline.models.settings import NO_LABELS, ModelSettings

LEAST_ATTRIBUTE_SCORE = 0.1  # as bottom-up-attention shows them


def given_descriptions(settings: ModelSettings) -> dict[str, str]:
    """What the stages have written for model.descriptions, by picture id."""
    if not settings.description_source:
        return {}
    table = read_table(Path("data/descriptions", settings.descriptions, "descriptions.parquet"))
    return dict(zip(table["image_id"].to_pylist(), table["description"].to_pylist(), strict=True))


def describe_pictures(
    image_ids: Sequence[str], source: str, store: FeatureStore, given: Mapping[str, str]
) -> list[str]:
    """`source` is the value of model.descriptions."""
    distinct = dict.fromkeys(image_ids)
    if source == "labels":
        names = store.manifest.object_names, store.manifest.attribute_names
        pictures = progress(distinct, "Describing", "pictures")
        given = {image_id: describe_labels(store[image_id], *names) for image_id in pictures}
    elif not given:
        raise InputError(
            f"the model's descriptions are `{source}`, but dataset.descriptions is null"
        )
    elif missing := [image_id for image_id in distinct if image_id not in given]:
        raise InputError(f"there is no description of the picture {some_of(missing)}")
    return [given[image_id] for image_id in image_ids]


def describe_labels(regions: Regions, objects: Sequence[str], attributes: Sequence[str]) -> str:
    """Such as `brown dog, grass`, in the regions' order. Repeats stay, so they can be counted."""
    if not (regions.objects and objects):
        raise InputError(NO_LABELS)
    names = [objects[label] for label in regions.objects.ids]
    if regions.attributes and attributes:
        labelled = zip(names, regions.attributes.ids, regions.attributes.scores, strict=True)
        names = [
            f"{attributes[label]} {name}" if score > LEAST_ATTRIBUTE_SCORE else name
            for name, label, score in labelled
        ]
    return ", ".join(names)


def texts_to_read(
    settings: ModelSettings, table: pa.Table, store: FeatureStore, given: Mapping[str, str]
) -> list[str]:
    """What a network reads for each question besides its word ids, if anything."""
    if settings.description_source and len(table):
        return describe_pictures(table["image_id"].to_pylist(), settings.descriptions, store, given)
    return table["question"].to_pylist() if settings.text else []
