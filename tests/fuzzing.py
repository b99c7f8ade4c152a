"""python -m tests.fuzzing ROUNDS [READER...]

Feeds each reader mutated copies of a sound file, in the current folder and under a cap on memory
and time. It must return or raise our own error. Files that we wrote must never read as other data.
"""

import contextlib
import gzip
import io
import json
import pickle
import re
import resource
import signal
import sys
import traceback
import zipfile
from pathlib import Path
from random import Random

import h5py
import lmdb
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from PIL import Image

from tests.imports import PROJECT
from tests.test_store import as_lists, random_regions, write_store
from vqa_pipeline.datasets import coco_boxes, visual_genome, vizwiz
from vqa_pipeline.datasets import vqa as vqa_json
from vqa_pipeline.datasets.captions import read_captions
from vqa_pipeline.datasets.image_index import all_pictures
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.datasets.table import published
from vqa_pipeline.datasets.table import rows as own_table
from vqa_pipeline.errors import InputError
from vqa_pipeline.features import FeatureStore, import_formats
from vqa_pipeline.features.exporting import export_features
from vqa_pipeline.features.record import encode_record
from vqa_pipeline.inference.manifest import read_manifest
from vqa_pipeline.io.files import write_checksummed
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.parquet import read_table, write_table
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.presets import check_params, compose
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.text.vectors import read_vectors

MORE_MEMORY, SECONDS_EACH = 1 << 30, 10
ODD = (
    b"\0",
    b'"',
    b"\n",
    b"\t",
    b",",
    b"-1",
    b"1e999",
    b"9" * 30,
    b"null",
    b"[]",
    b"{}",
    b"\xff" * 4,
)
COLUMNS = DatasetSettings.read(compose("base", ["dataset.columns.several_answers=votes"])).columns


def mutate(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        # Most of some formats is zeros that nothing reads.
        at = random.choice(np.flatnonzero(data).tolist() or [0])
        span, odd = random.choice([1, 2, 4, 16]), random.choice(ODD)
        values = list(re.finditer(rb'-?\d+(\.\d+)?|"[^"]*"', bytes(data[:20_000])))
        match random.randrange(8):
            case 0 | 1 if data:
                data[at] ^= 1 << random.randrange(8)
            case 2:
                del data[at:]
            case 3:
                del data[at : at + span]
            case 4:
                data[at:at] = data[at : at + span]
            case 5:
                data[at : at + len(odd)] = odd
            case 6 if values:
                data[slice(*random.choice(values).span())] = odd
            case _:
                data[at : at + span] = random.randbytes(span)
    return bytes(data)


def given(name):
    return Input("file", name)


def features_of(kind, *names):
    for entry in import_formats.read_entries(kind, [Input("f", n, telling_name=n) for n in names]):
        encode_record(entry.regions())


def users_files():
    """Each file's name, with what reads it."""
    rows = [
        {"image": f"{n}.png", "question": "Is it, or not?", "answer": "['a', 'b']"}
        for n in range(3)
    ]
    frame = pd.DataFrame(rows)
    frame.to_parquet("t.parquet")
    frame.to_excel("t.xlsx")
    frame.to_json("t.json", orient="records")
    frame.to_json("t.jsonl", orient="records", lines=True)
    for name in ("t.csv", "t.csv.gz", "t.csv.zip"):
        frame.to_csv(name)
    readers = {
        path.name: lambda name=path.name: own_table.read_split("train", given(name), COLUMNS)
        for path in Path().glob("t.*")
    }

    ids, people = {"question_id": 1, "image_id": 2}, [{"answer": "yes"}]
    kinds = {"multiple_choice_answer": "yes", "answer_type": "other", "question_type": "is"}
    contents = {
        "questions.json": {"questions": [ids | {"question": "Is it?"}]},
        "annotations.json": {"annotations": [ids | kinds | {"answers": people}]},
        "results.json": [{"question_id": 1, "answer": "no"}],
        "vizwiz.json": [{"image": "a.jpg", "question": "Is it?", "answers": people}],
        "genome.json": [{"id": 1, "qas": [{"qa_id": 2, "question": "What?", "answer": "A cat."}]}],
        "coco.json": {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "annotations": [{"image_id": 1, "caption": "A cat."}],
        },
        "karpathy.json": {
            "images": [{"filename": "a.jpg", "split": "val", "sentences": [{"raw": "A"}]}]
        },
        "boxes.json": {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "categories": [{"id": 3, "name": "cat"}],
            "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 3.5, 4]}],
        },
    }
    for name, content in contents.items():
        Path(name).write_text(json.dumps(content))
    asked, answered = given("questions.json"), given("annotations.json")
    readers |= dict.fromkeys(list(contents)[:2], lambda: vqa_json.read_split("v", asked, answered))

    Path("captions.csv").write_text('image,caption,split\na.jpg,"A cat, asleep.",train\n')
    for name in ("coco.json", "karpathy.json", "captions.csv"):
        readers[name] = lambda name=name: read_captions(given(name))

    Path("glove.txt").write_text("the 0.1 -2 3e-1\ncat 4 5 6\n. . . 1 2 3\n")
    Path("glove.txt.gz").write_bytes(gzip.compress(Path("glove.txt").read_bytes()))
    Path("vectors.bin").write_bytes(b"2 3\nthe " + bytes(range(12)) + b"cat " + bytes(range(12)))
    for name in ("glove.txt", "glove.txt.gz", "vectors.bin"):
        readers[name] = lambda name=name: read_vectors(given(name), ["the", "cat"], 3)

    picture = Image.fromarray(np.arange(192, dtype=np.uint8).reshape(8, 8, 3))
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("p.png", "p.jpg", "p.gif", "p.tiff", "p.webp", "p.bmp"):
        picture.save(name, exif=exif)
        readers[name] = lambda name=name: decode_picture(Path(name).read_bytes())
    with zipfile.ZipFile("pictures.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("p.png")

    regions = random_regions(0)
    store = write_store("exported", {"7": regions})
    export_features(store, Path("f.tsv"), "lxmert-tsv")
    export_features(store, Path("npz"), "mcan-npz")
    with h5py.File("f.hdf5", "w") as file:
        file["image_features"], file["image_bb"] = regions.features[None], regions.boxes[None]
        file["spatial_features"] = regions.boxes[None] / 64
    Path("ids.pkl").write_bytes(pickle.dumps({7: 0}))
    with lmdb.open("f.lmdb", subdir=False, lock=False) as file, file.begin(write=True) as writing:
        writing.put(b"7", pickle.dumps({"features": regions.features}))
    Path("params.yaml").write_text(re.sub(r" *#.*", "", (PROJECT / "params.yaml").read_text()))

    Path("daquar.txt").write_text("what is in the image3 ?\nbook, pen\nwho is in image4 ?\nman\n")
    row = dict.fromkeys(published.SlakeRow.__struct_fields__, "en")
    Path("slake.json").write_text(json.dumps([row]))

    return readers | {
        "daquar.txt": lambda: published.daquar(given("daquar.txt"), single_words=False),
        "slake.json": lambda: published.slake(given("slake.json")),
        "results.json": lambda: vqa_json.read_results(answered, given("results.json")),
        "vizwiz.json": lambda: vizwiz.read_split("val", given("vizwiz.json")),
        "genome.json": lambda: visual_genome.read_split("val", given("genome.json")),
        "boxes.json": lambda: coco_boxes.read_boxes(given("boxes.json")),
        "pictures.zip": lambda: [picture.read() for picture in all_pictures(given("pictures.zip"))],
        "f.tsv": lambda: features_of("tsv", "f.tsv"),
        "npz/7.npz": lambda: features_of("npz", "npz/7.npz"),
        "f.hdf5": lambda: features_of("hdf5", "f.hdf5", "ids.pkl"),
        "ids.pkl": lambda: features_of("hdf5", "f.hdf5", "ids.pkl"),
        "f.lmdb": lambda: features_of("lmdb", "f.lmdb"),
        "params.yaml": lambda: check_params(read_yaml(Path("params.yaml"))),
    }


def our_files():
    write_table(
        Path("table.parquet"), pa.table({"a": [1, 2], "b": [["x"], []]}, metadata={"k": "v"})
    )
    write_store("store", {"a": random_regions(0), "b": random_regions(1)})
    Checkpoint(Path()).save({"w": torch.arange(9.0)}, 3)
    Path("model").mkdir()
    write_checksummed(
        Path("model/model.json"), read_manifest(PROJECT / "tests/samples/version-1/model")
    )

    def table():
        return (found := read_table(Path("table.parquet"))).to_pylist(), found.schema.metadata

    def store():
        found = FeatureStore("store")
        return found.manifest.extractor, {name: as_lists(one) for name, one in found.items()}

    def checkpoint():
        return Checkpoint(Path()).restore(state := {"w": torch.zeros(9)}, int), state["w"].tolist()

    def manifest():
        return msgspec.structs.replace(read_manifest(Path("model")), checksum="")

    files = [str(path) for path in Path("store").rglob("*") if path.is_file()]
    others = {"table.parquet": table, "checkpoint.npz": checkpoint, "model/model.json": manifest}
    return others | dict.fromkeys(files, store)


def fuzz(rounds, chosen):
    ours = our_files()
    readers = {n: read for n, read in (users_files() | ours).items() if n in chosen or not chosen}
    sound = {name: read() for name, read in readers.items()}  # and all is imported before the cap
    held = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (held + MORE_MEMORY,) * 2)
    faults = 0
    for name, read in sorted(readers.items()):
        path, random, refused = Path(name), Random(name), 0
        original = path.read_bytes()
        for number in range(rounds):
            path.unlink()
            path.write_bytes(mutate(original, random))
            signal.alarm(SECONDS_EACH)  # which ends the process
            try:
                with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(None):
                    result = read()
                assert name not in ours or result == sound[name], "damage went unnoticed"
            except InputError:
                refused += 1
            except Exception:
                faults += 1
                print(f"{name}, mutation {number}: {traceback.format_exc(-2)}")
        path.unlink()
        path.write_bytes(original)
        print(f"{name}: {refused} of {rounds} refused", flush=True)
        faults += not refused
    return faults


if __name__ == "__main__":
    sys.exit(bool(fuzz(int(sys.argv[1]), sys.argv[2:])))
