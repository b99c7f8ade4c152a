import base64
import json
import pickle
from dataclasses import replace
from pathlib import Path

import h5py
import lmdb
import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from tests.test_real_data import SMALL_MODEL
from tests.test_store import as_lists, random_regions, write_store
from tests.workspaces import Workspace
from vqa_pipeline.cli.app import app
from vqa_pipeline.errors import InputError
from vqa_pipeline.features import FeatureStore, cache
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.import_formats import FileSettings
from vqa_pipeline.features.importing import import_store

PICTURES = {"42": random_regions(0, 3), "7": random_regions(1, 5)}
SAMPLE = "data/bottom-up-tsv/trainval_resnet101_faster_rcnn_genome_36.tsv"


def imported(kind, paths, names=tuple(PICTURES), numbered=True, skip=False, extractor=None):
    listed = pa.table(
        {"image_id": names, "name": names, "key": [f"k{n}" for n in range(len(names))]}
    )
    settings = FileSettings(format=kind, paths=paths, extractor=extractor)
    import_store(Path("imported"), listed, settings, numbered, FaultPolicy(skip, "skip"))
    return FeatureStore("imported")


def contents(pictures):
    return {name: as_lists(regions) for name, regions in pictures.items()}


def export(layout, out, store="store"):
    CliRunner().invoke(
        app, ["export-features", store, out, "--format", layout], catch_exceptions=False
    )


@pytest.mark.parametrize("layout", ["tsv", "lxmert-tsv", "mcan-npz", "milvlg-npz"])
def test_what_is_exported_imports_again(layout):
    labelled = layout == "lxmert-tsv"
    names = ("a.1.jpg", "a.2.jpg", "deep/é f.png")
    pictures = {
        name: random_regions(n, n + 1, 8, labelled, labelled) for n, name in enumerate(names)
    }
    write_store("store", pictures)
    export(layout, "out")
    assert contents(imported(layout[-3:], "out", names, numbered=False)) == contents(pictures)
    with pytest.raises(InputError, match="exists already"):
        export(layout, "out")


def test_the_published_tsv_imports_and_exports(reference):
    rows = [line.split("\t") for line in (reference / SAMPLE).read_text().splitlines()]
    store = imported("tsv", str(reference / SAMPLE), [row[0] for row in rows])
    export("tsv", "again.tsv", "imported")
    again = [line.split("\t") for line in Path("again.tsv").read_text().splitlines()]
    assert [row[:5] for row in again] == [row[:5] for row in rows]
    for image_id, width, _, _, _, features in rows:
        expected = np.frombuffer(base64.b64decode(features), np.float32).reshape(36, 2048)
        np.testing.assert_array_equal(store[image_id].features, expected.astype(np.float16))
        assert store[image_id].width == int(width)


def test_lxmert_rows_have_height_before_width():
    def encoded(values, dtype):
        return base64.b64encode(np.array(values, dtype)).decode()

    labels = [encoded([5], "i8"), encoded([0.5], "f4"), encoded([0], "i8"), encoded([0], "f4")]
    arrays = [encoded([1, 2, 3, 4], "f4"), encoded([9, 8], "f4")]
    Path("f.tsv").write_text(
        "\t".join(["COCO_val2014_000000000042", "48", "64", *labels, "1", *arrays])
    )
    expected = ([[9, 8]], [[1, 2, 3, 4]], 64, 48, [([5], [0.5]), None])
    assert as_lists(imported("tsv", "f.tsv", ["42"])["42"]) == expected


def test_npz_files_as_mcan_and_milvlg_write_them():
    Path("npz").mkdir()
    size = {"image_h": 48, "image_w": 64}
    first, second = PICTURES.values()
    np.savez("npz/COCO_val2014_000000000042.jpg.npz", x=first.features.T, bbox=first.boxes, **size)
    info = np.array({"image_id": 7}, object)
    np.savez_compressed("npz/000007.npz", x=second.features, bbox=second.boxes, info=info, **size)
    Path("npz/._000007.npz").touch()
    assert contents(imported("npz", "npz")) == contents(PICTURES)


@pytest.mark.parametrize("layout", ["butd", "ban"])
def test_hdf5(layout):
    pictures = PICTURES if layout == "ban" else {"42": PICTURES["42"], "7": random_regions(2, 3)}
    join = np.concatenate if layout == "ban" else np.stack
    with h5py.File("val36.hdf5", "w") as file:
        file["image_features"] = join([regions.features for regions in pictures.values()])
        file["image_bb"] = boxes = join([regions.boxes for regions in pictures.values()])
        fractions = boxes / [64, 48, 64, 48]
        file["spatial_features"] = np.concatenate(
            [fractions, fractions[..., 2:] - fractions[..., :2]], -1
        )
        if layout == "ban":
            file["pos_boxes"] = np.array([[0, 3], [3, 8]], np.int32)
    Path("val36_imgid2idx.pkl").write_bytes(pickle.dumps({7: 1, 42: 0}, protocol=0))
    assert contents(imported("hdf5", "val36.hdf5")) == contents(pictures)


def test_mmf_lmdb_with_and_without_boxes():
    first, second = PICTURES.values()
    records = {
        b"val2014/COCO_val2014_000000000042": {
            "features": first.features,
            "bbox": first.boxes,
            "image_width": np.int64(64),
            "image_height": 48,
        },
        b"7": {"features": second.features, "bbox": None},
    }
    with lmdb.open("mmf.lmdb") as store, store.begin(write=True) as transaction:
        for key, record in (records | {b"keys": list(records)}).items():
            transaction.put(key, pickle.dumps(record))
    boxless = replace(second, boxes=0 * second.boxes, width=0, height=0)
    assert contents(imported("lmdb", "mmf.lmdb")) == contents({"42": first, "7": boxless})

    file = Path("mmf.lmdb/data.mdb")
    file.write_bytes(file.read_bytes()[:8192])
    with pytest.raises(InputError, match=r"data\.mdb.* (is cut short|cannot be read)"):
        imported("lmdb", "mmf.lmdb")


def test_damaged_repeated_and_absent_rows(monkeypatch):
    write_store("store", PICTURES)
    export("tsv", "good.tsv")
    first, second = Path("good.tsv").read_text().splitlines(keepends=True)
    Path("bad.tsv").write_text(first + second[:-30] + "\n")
    with pytest.raises(InputError, match=r"bad\.tsv, line 2, id 7, is damaged: its features"):
        imported("tsv", "bad.tsv")
    assert list(imported("tsv", "bad.tsv", skip=True).manifest.skipped) == ["7"]
    assert contents(imported("tsv", ["bad.tsv", "good.tsv"])) == contents(PICTURES)
    with pytest.raises(InputError, match="8: it is in none of"):
        imported("tsv", "good.tsv", ["42", "7", "8"])

    Path("other.tsv").write_text("7" + first[2:])
    monkeypatch.setattr(cache, "PICTURES_IN_SHARD", 1)
    for _ in range(2):  # also once the first rows are sealed
        with pytest.raises(InputError, match=r"line 2 and other\.tsv, line 1 differ on 7"):
            imported("tsv", ["good.tsv", "other.tsv"])


def test_names_match_with_or_without_an_extension_unless_that_is_ambiguous():
    write_store("wide", {"a": PICTURES["42"], "b.jpg": PICTURES["7"]})
    write_store("narrow", {"c": random_regions(0, 3, 4)})
    for store in ("wide", "narrow"):
        export("tsv", f"{store}.tsv", store)
    Path("f.tsv").write_text(Path("wide.tsv").read_text() + Path("narrow.tsv").read_text())
    assert list(imported("tsv", "f.tsv", ["a.jpg", "b"], numbered=False)) == ["a.jpg", "b"]
    with pytest.raises(InputError, match="a could be any of several"):
        imported("tsv", "f.tsv", ["a.jpg", "b", "a.png"], numbered=False)
    with pytest.raises(InputError, match="differ in width: 8 for picture a\\.jpg, 4 for picture c"):
        imported("tsv", "f.tsv", ["a.jpg", "b", "c"], numbered=False)


def test_features_of_unknown_origin_match_only_themselves_unless_named():
    for name, seed in (("a", 0), ("b", 1)):
        write_store(name, {"7": random_regions(seed)})
        export("tsv", f"{name}.tsv", name)

    def identities(**options):
        return [
            imported("tsv", f"{name}.tsv", ["7"], **options).manifest.extractor for name in "ab"
        ]

    first, second = identities()
    assert first != second
    first, second = identities(extractor="bottom-up 36")
    assert first == second


def test_the_pipeline_runs_on_imported_features_with_no_pictures(reference, tmp_path):
    changes = {
        "features.source": "files",
        "features.files.paths": reference / SAMPLE,
        "train.epochs": 1,
    }
    workspace = Workspace.create(tmp_path / "workspace", "table-grid", SMALL_MODEL | changes)
    ids = [line.partition("\t")[0] for line in (reference / SAMPLE).read_text().splitlines()]
    (workspace / "inputs").mkdir()
    rows = "".join(f"{number}.jpg,Is it?,yes\n" for number in ids)
    (workspace / "inputs/questions.csv").write_text("image,question,answer\n" + rows)
    workspace.repro()
    assert (workspace.scores()["features"], workspace.scores()["overall"]) == ("files", 100)
    printed = workspace.run("vqa", "evaluate", "data/model", "--json").stdout
    assert workspace.scores().items() <= json.loads(printed).items()
