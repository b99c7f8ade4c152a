"""Boxes in COCO's instance format, to train a detector on."""

from collections import defaultdict

import msgspec
import pyarrow as pa

from vqa_pipeline.datasets.schema import BOXES
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input


class Picture(msgspec.Struct, gc=False):
    id: int | str
    file_name: str


class Category(msgspec.Struct):
    id: int
    name: str


class Instance(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]  # x, y, width, height
    iscrowd: int | bool = 0


class InstanceFile(msgspec.Struct):
    images: list[Picture]
    annotations: list[Instance]
    categories: list[Category]


def read_boxes(source: Input) -> pa.Table:
    """One row for each picture that has a box. Crowds and empty boxes are left out."""
    content = source.read_json(InstanceFile)
    files = {picture.id: picture.file_name for picture in content.images}
    names = {category.id: category.name for category in content.categories}
    boxes, labels = defaultdict(list), defaultdict(list)
    for position, instance in enumerate(content.annotations):
        if instance.image_id not in files or instance.category_id not in names:
            raise InputError(
                f"{source}: annotations[{position}] has the image_id {instance.image_id} and the "
                f"category_id {instance.category_id}, and the file does not list both"
            )
        x, y, width, height = instance.bbox
        if not instance.iscrowd and width > 0 and height > 0:
            boxes[files[instance.image_id]].append([x, y, x + width, y + height])
            labels[files[instance.image_id]].append(names[instance.category_id])
    if not boxes:
        raise InputError(f"{source} holds no boxes")
    rows = [{"file": file, "boxes_xyxy": boxes[file], "labels": labels[file]} for file in boxes]
    return pa.Table.from_pylist(rows, BOXES).sort_by("file")
