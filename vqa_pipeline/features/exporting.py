"""Writing a feature store in other projects' formats."""

import base64
from pathlib import Path

import numpy as np

from vqa_pipeline.errors import InputError
from vqa_pipeline.features.import_formats import BOTTOM_UP_COLUMNS, LXMERT_COLUMNS
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.features.record import Labels, Regions
from vqa_pipeline.io.files import replacing
from vqa_pipeline.io.progress import progress


def export_features(store: FeatureStore, out: Path, layout: str) -> None:
    if out.exists():
        raise InputError(f"{out} exists already")
    pictures = progress(store.items(), "Exporting", "pictures")
    with replacing(out) as partial:
        if layout.endswith("npz"):
            for image_id, regions in pictures:
                _write_npz(partial, image_id, regions, transposed=layout == "mcan-npz")
        else:
            columns = LXMERT_COLUMNS if layout == "lxmert-tsv" else BOTTOM_UP_COLUMNS
            with partial.open("wb") as file:
                file.writelines(_tsv_row(*picture, columns) for picture in pictures)


def _tsv_row(image_id: str, regions: Regions, columns: tuple[str, ...]) -> bytes:
    if set(image_id) & set("\t\r\n"):
        raise InputError(f"a TSV file cannot hold the id {image_id!r}; export .npz files")
    count = len(regions.boxes)
    arrays = {"boxes": regions.boxes, "features": regions.features.astype("<f4")}
    for kind, labels in (("object", regions.objects), ("attribute", regions.attributes)):
        labels = labels or Labels(np.zeros(count), np.zeros(count, "<f4"))
        arrays |= {f"{kind}_ids": labels.ids.astype("<i8"), f"{kind}_scores": labels.scores}
    plain = {"id": image_id, "width": regions.width, "height": regions.height, "count": count}
    fields = (
        str(plain[column]).encode()
        if column in plain
        else base64.b64encode(arrays[column].tobytes())
        for column in columns
    )
    return b"\t".join(fields) + b"\n"


def _write_npz(folder: Path, image_id: str, regions: Regions, transposed: bool) -> None:
    path = folder / f"{image_id}.npz"
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"the id {image_id!r} would put a file outside the folder; export TSV")
    path.parent.mkdir(parents=True, exist_ok=True)
    features = regions.features.astype(np.float32)
    np.savez(
        path,
        x=features.T if transposed else features,
        bbox=regions.boxes,
        num_bbox=len(features),
        image_h=regions.height,
        image_w=regions.width,
    )
