"""Reading the feature files of other projects, one picture at a time."""

import base64
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import lmdb
import numpy as np

from vqa_pipeline.errors import InputError, MissingInput, PictureError
from vqa_pipeline.features.record import MAX_REGIONS, Labels, Regions
from vqa_pipeline.io.limits import require_modest_zip
from vqa_pipeline.io.resources import Input, is_hidden
from vqa_pipeline.io.safe_pickle import load_plain
from vqa_pipeline.params import OneOrMore, Settings, as_list


class FileSettings(Settings):
    format: Literal["tsv", "npz", "hdf5", "lmdb"]
    paths: OneOrMore | None
    extractor: str | None


PARAMETER = "features.files.paths"
BOTTOM_UP_COLUMNS = ("id", "width", "height", "count", "boxes", "features")
LXMERT_COLUMNS = (
    *("id", "height", "width", "object_ids", "object_scores", "attribute_ids", "attribute_scores"),
    *("count", "boxes", "features"),
)


@dataclass(frozen=True)
class Entry:
    """One picture in a file. It is decoded only if it is wanted."""

    name: str
    place: str
    decode: Callable[[], Regions]

    def regions(self) -> Regions:
        try:
            return self.decode()
        except KeyError as error:
            raise PictureError(f"{error} is missing") from None
        except Exception as error:  # numpy, zipfile and h5py each fail in many ways
            raise PictureError(str(error)) from None


def list_feature_files(settings: FileSettings) -> list[Input]:
    """Every file that the features are read from."""
    if not settings.paths:
        raise InputError(f"features.source is files, but {PARAMETER} names none")
    files = []
    for source in (Input(PARAMETER, location) for location in as_list(settings.paths)):
        if settings.format == "npz":
            names = _npz_files_in(source.path())
            if not names:
                raise MissingInput(f"{source} must be a folder of .npz files")
            files += [
                Input(PARAMETER, f"./{name}", source.location, telling_name=name) for name in names
            ]
        elif settings.format == "lmdb" and source.path().is_dir():
            files.append(Input(PARAMETER, "data.mdb", source.location))
        elif settings.format == "hdf5":
            files += [source, source.beside(f"{Path(source.whole).stem}_imgid2idx.pkl")]
        else:
            files.append(source)
    return files


def _npz_files_in(folder: Path) -> list[str]:
    found = []
    for inside, children, files in os.walk(folder):
        children[:] = [child for child in children if not is_hidden(child)]
        parts = Path(inside).relative_to(folder).parts
        found += [(*parts, file) for file in files if file.endswith(".npz") and not is_hidden(file)]
    return ["/".join(parts) for parts in sorted(found)]


def read_entries(kind: str, files: list[Input]) -> Iterator[Entry]:
    if kind == "hdf5":
        for arrays, ids in zip(files[::2], files[1::2], strict=True):
            yield from _read_hdf5(arrays, ids)
    for file in files:
        if kind == "tsv":
            yield from _read_tsv(file)
        elif kind == "lmdb":
            yield from _read_mmf(file)
        elif kind == "npz":
            yield Entry(
                file.telling_name.removesuffix(".npz"), file.whole, partial(_decode_npz, file)
            )


def _read_tsv(source: Input) -> Iterator[Entry]:
    for number, line in enumerate(source.lines(), start=1):
        name = line[:4096].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
        if name:
            yield Entry(name, f"{source.whole}, line {number}", partial(_decode_row, line))


def _decode_row(line: bytes) -> Regions:
    values = line.strip().split(b"\t")
    layouts = {len(columns): columns for columns in (BOTTOM_UP_COLUMNS, LXMERT_COLUMNS)}
    if len(values) not in layouts:
        raise ValueError(f"it has {len(values)} columns, not 6 or 10")
    row = dict(zip(layouts[len(values)], values, strict=True))
    count = int(row["count"])

    def array(column: str, dtype: str, *shape: int) -> np.ndarray:
        try:
            return np.frombuffer(base64.b64decode(row[column], validate=True), dtype).reshape(shape)
        except ValueError as error:
            raise ValueError(f"its {column} are not those of {count} boxes: {error}") from None

    def labels(kind: str) -> Labels | None:
        if f"{kind}_ids" not in row:
            return None
        found = Labels(array(f"{kind}_ids", "<i8", count), array(f"{kind}_scores", "<f4", count))
        return found if found.scores.any() else None  # some writers fill in zeros

    features, boxes = array("features", "<f4", count, -1), array("boxes", "<f4", count, 4)
    size = int(row["width"]), int(row["height"])
    return Regions(features, boxes, *size, labels("object"), labels("attribute"))


def _decode_npz(source: Input) -> Regions:
    with np.load(path := source.file(), allow_pickle=False) as arrays:
        require_modest_zip(arrays.zip, path.stat().st_size, "it")
        features, boxes = arrays["x"], arrays["bbox"]
        # MCAN stores [F, N] and MILVLG's extractor [N, F], under the same name.
        if features.shape == (len(boxes),) * 2 and len(boxes) > 1:
            raise ValueError("x is square, so its rows could be regions or channels")
        features = features if len(features) == len(boxes) else features.T
        return Regions(
            features, boxes, int(arrays["image_w"].item()), int(arrays["image_h"].item())
        )


def _read_hdf5(source: Input, id_file: Input) -> Iterator[Entry]:
    import h5py

    def decode(row: int) -> Regions:
        # BAN stacks all regions and lists each picture's range; BUTD has a row for each picture.
        place = slice(*arrays["pos_boxes"][row]) if "pos_boxes" in arrays else row
        shape = arrays["image_features"].shape
        count = len(range(shape[0])[place]) if isinstance(place, slice) else shape[1]
        if count > MAX_REGIONS:  # before they are read
            raise ValueError(f"it has more than {MAX_REGIONS:,} regions")
        boxes, fractions = arrays["image_bb"][place], arrays["spatial_features"][place]
        # The picture's size is not stored, but each box is there in pixels and in fractions of it.
        width, height = (round(boxes[:, n].max() / fractions[:, n].max()) for n in (2, 3))
        return Regions(arrays["image_features"][place], boxes, width, height)

    rows = load_plain(id_file.read_bytes(), id_file)
    if not isinstance(rows, dict) or not all(
        isinstance(r, int | np.integer) for r in rows.values()
    ):
        raise InputError(f"{id_file} must map picture ids to rows")
    try:
        arrays = h5py.File(source.file(), "r")
    except OSError as error:
        raise InputError(f"{source} cannot be read as HDF5: {error}") from None
    with arrays:
        for image_id, row in sorted(rows.items(), key=lambda item: item[1]):
            yield Entry(str(image_id), f"{source.whole}, row {row}", partial(decode, row))


def _read_mmf(source: Input) -> Iterator[Entry]:
    try:
        with lmdb.open(str(source.file()), subdir=False, readonly=True, lock=False) as store:
            used = (store.info()["last_pgno"] + 1) * store.stat()["psize"]
            if source.file().stat().st_size < used:  # reading past the end would crash
                raise InputError(f"{source} is cut short")
            with store.begin(buffers=True) as transaction:
                for key, value in transaction.cursor():
                    if (name := bytes(key).decode(errors="replace")) != "keys":
                        yield Entry(
                            name, f"{source.whole}, key {name}", partial(_decode_mmf, value)
                        )
    except lmdb.Error as error:
        raise InputError(f"{source} cannot be read as LMDB: {error}") from None


def _decode_mmf(value: Any) -> Regions:
    record = load_plain(value, "the record")
    features = np.asarray(record["features"])
    if any(record.get(name) is None for name in ("bbox", "image_width", "image_height")):
        return Regions(features, np.zeros((len(features), 4)), 0, 0)
    size = int(record["image_width"]), int(record["image_height"])
    return Regions(features, np.asarray(record["bbox"]), *size)
