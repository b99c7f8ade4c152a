import gzip
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.imports import PROJECT
from tests.test_feature_files import imported
from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.image_index import all_pictures
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.io import limits
from vqa_pipeline.io import resources as inputs
from vqa_pipeline.io.resources import Input
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.text.vectors import read_vectors


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_readers_meet_mutated_files_with_our_own_errors_alone():
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing", "150"],
        env=os.environ | {"PYTHONPATH": str(PROJECT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert done.stdout.count("of 150 refused") > 30


def read_table_in(name):
    changes = ["dataset.root=.", f"dataset.train.questions={name}", "dataset.holdout=0"]
    return read_dataset(DatasetSettings.read(compose("table", changes)))


def rows(count, question="Is it?", answer="yes"):
    return pd.DataFrame([{"image": "a.png", "question": question, "answer": answer}] * count)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zip", "t.xlsx", "pictures.zip", "f/7.npz"])
def test_an_archive_that_unpacks_to_far_more_than_its_size_is_refused(name, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALWAYS_ALLOWED", 1 << 20)
    Path("f").mkdir()
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(bytes(1 << 20)) * 10_000)  # 10 GB
    else:
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("t.csv", bytes(5 << 20))
    read = {
        "pictures.zip": lambda _: all_pictures(Input("images", name)),
        "f/7.npz": lambda _: imported("npz", "f", ["7"]),
    }.get(name, read_table_in)
    with pytest.raises(InputError, match="unpacks to more than 200 times its size"):
        read(name)


def test_no_member_of_a_zip_is_ever_written_out(tmp_path):
    with zipfile.ZipFile("pictures.zip", "w") as archive:
        for name in ("../outside.png", f"{tmp_path}/absolute.png", "inside.png"):
            archive.writestr(name, name)
    assert b"inside.png" in [one.read() for one in all_pictures(Input("images", "pictures.zip"))]
    assert not list(tmp_path.parent.glob("outside.png")) + list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet", "t.xlsx"])
def test_a_table_may_reach_the_limit_on_rows_and_not_pass_it(name, monkeypatch):
    def save(frame):
        write = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
        write.get(name[2:], lambda _: frame.to_json(name, orient="records", lines=True))(name)

    monkeypatch.setattr(limits, "MAX_QUESTIONS", 50)
    save(rows(50))
    assert len(read_table_in(name)["questions"]) == 50
    save(rows(51))
    with pytest.raises(InputError, match="more than 50 rows"):
        read_table_in(name)


@pytest.mark.parametrize("column", ["question", "answer"])
def test_a_text_may_reach_its_limit_and_not_pass_it(column):
    rows(2, **{column: "é" * 10_000}).to_csv("t.csv")
    assert len(read_table_in("t.csv")["questions"]) == 2
    for length, message in ((10_001, f"{column} of over 10,000"), (10**6, "too long a field")):
        rows(2, **{column: "é" * length}).to_csv("t.csv")
        with pytest.raises(InputError, match=message):
            read_table_in("t.csv")


def test_a_file_without_line_ends_is_not_read_whole(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_LINE_BYTES", 1000)
    Path("glove.txt").write_text("cat" + " 1" * 1000)
    with pytest.raises(InputError, match="a line of over 1,000 bytes"):
        read_vectors(Input("vectors", "glove.txt"), ["cat"], 3)


def test_a_picture_may_reach_the_limit_on_regions_and_not_pass_it():
    for count in (1024, 1025):
        Path(f"f{count}").mkdir()
        np.savez(
            f"f{count}/7", x=np.ones((count, 2)), bbox=np.ones((count, 4)), image_w=1, image_h=1
        )
    assert len(imported("npz", "f1024", ["7"])["7"].boxes) == 1024
    with pytest.raises(InputError, match="more than 1,024 regions"):
        imported("npz", "f1025", ["7"])
