"""After the code has changed, kept features are reused exactly where their values still hold."""

import io
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.test_extractors import CPU, drawn
from vqa_pipeline.datasets.image_index import Picture
from vqa_pipeline.extractors import extract
from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.extractors.grid import GridExtractor
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.record import Regions
from vqa_pipeline.io.files import fill_folder
from vqa_pipeline.io.hashing import hash_of
from vqa_pipeline.runtime.device import Hardware, choose_hardware


def scan():
    values = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    Image.fromarray(values).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


PLAIN = [Picture(str(n), hash_of(n), lambda n=n: drawn(n)[0]) for n in range(60)]
SCAN = Picture("scan", "f" * 64, scan)


class Pixels(Extractor):
    kind = "pixels"

    def __init__(self, change=lambda features, picture: features):
        super().__init__({}, CPU)
        self.change = change

    def __call__(self, picture):
        features = self.change(np.asarray(picture.resize((8, 8)), "f4").reshape(1, -1), picture)
        return Regions(features, np.array([[0, 0, *picture.size]]), *picture.size)


@pytest.fixture
def after_an_edit(monkeypatch, capsys):
    """Makes a store, as new code would. Returns how many pictures that extracted."""
    versions = count()

    def extracted(extractor, pictures, precision="float32", edited=True):
        if edited:
            monkeypatch.setattr(extract, "hash_code", lambda *_, own=next(versions): own)  # noqa: B008
        extract.extract_store(Path("store"), pictures, extractor, precision, FaultPolicy(False))
        return int(capsys.readouterr().out.split("Extracting ")[1].split()[0])

    return extracted


def test_a_change_as_small_as_tf32s_is_noticed_and_going_back_costs_nothing(after_an_edit):
    noise = 1 + 7e-4 * np.random.default_rng(0).standard_normal(192)
    assert after_an_edit(Pixels(), PLAIN) == 60
    assert after_an_edit(Pixels(lambda features, _: features * (1 + 1e-7)), PLAIN) == 0
    assert after_an_edit(Pixels(lambda features, _: features * noise), PLAIN) == 60
    assert after_an_edit(Pixels(), PLAIN) == 0


def test_features_that_another_machine_rounded_are_reused(after_an_edit, monkeypatch):
    after_an_edit(Pixels(), PLAIN)
    monkeypatch.setattr(Hardware, "machine", "other")
    assert after_an_edit(Pixels(lambda features, _: features * 1.002), PLAIN) == 0
    assert after_an_edit(Pixels(lambda features, _: features[:, ::-1]), PLAIN) == 60
    assert after_an_edit(Pixels(lambda features, _: features / 2), PLAIN) == 60


@pytest.mark.parametrize("first", [[*PLAIN, SCAN], PLAIN])
def test_a_change_to_one_odd_picture_among_many_is_noticed(after_an_edit, first):
    """Also if that picture was not in the list when the others were checked."""
    mended = Pixels(
        lambda features, picture: features[:, ::-1] if picture.width == 64 else features
    )
    after_an_edit(Pixels(), [*PLAIN, SCAN])
    before = FeatureStore("store")["scan"].features.tolist()
    after_an_edit(mended, first)
    after_an_edit(mended, [*PLAIN, SCAN], edited=False)
    assert FeatureStore("store")["scan"].features[:, ::-1].tolist() == before


def test_a_change_to_autocast_extracts_again(after_an_edit, monkeypatch):
    settings = {"network": "resnet18.a1_in1k", "size": 32, "cells": 1}
    grid = GridExtractor(settings, choose_hardware("bfloat16"))
    assert [after_an_edit(grid, PLAIN[:3], "bfloat16") for _ in range(2)] == [3, 0]
    autocast = Hardware.autocast
    monkeypatch.setattr(Hardware, "autocast", lambda own: autocast(replace(own, dtype=CPU.dtype)))
    assert after_an_edit(grid, PLAIN[:3], "bfloat16") == 3


def test_filling_a_folder_replaces_its_own_files_and_keeps_the_users():
    fill_folder(folder := Path("code"), {"a.py": b"1", "b/c.py": b"2", "d.py": b"3"})
    for name in ("mine.py", "d.py", "e.py"):
        (folder / name).write_text("mine")
    fill_folder(folder, {"a.py": b"4", "e.py": b"5"})
    found = {path.name: path.read_text() for path in folder.rglob("[!.]*.*")}
    assert found == {"a.py": "4", "e.py": "5"} | dict.fromkeys(
        ("mine.py", "d.py", "e.py.1.bak"), "mine"
    )
