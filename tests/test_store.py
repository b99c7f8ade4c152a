import json
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vqa_pipeline.errors import InputError
from vqa_pipeline.features import FeatureStore, cache
from vqa_pipeline.features.layout import ExtractorId, open_shard
from vqa_pipeline.features.record import Labels, Regions, encode_record

EXTRACTOR = ExtractorId("grid", 1, None, {})


def random_regions(seed, count=3, width=8, objects=False, attributes=False):
    random = np.random.default_rng(seed)

    def labels():
        return Labels(random.integers(0, 9, count), random.random(count, np.float32))

    features = random.normal(size=(count, width)).astype(np.float16)
    boxes = random.random((count, 4), np.float32) * 50
    return Regions(
        features, boxes, 64, 48, *(labels() if on else None for on in (objects, attributes))
    )


def write_store(folder, pictures, extractor=EXTRACTOR):
    pool = cache.FeatureCache(Path(f"{folder}-pool"))
    keys = {image_id: f"key{index}" for index, image_id in enumerate(pictures)}
    for image_id, key in keys.items():
        pool.add(key, encode_record(pictures[image_id]))
    for members in pool.plan_shards(list(keys.values())):
        pool.flush(members)
    pool.write_store(Path(folder), keys, extractor)
    return FeatureStore(folder)


def as_lists(regions):
    labels = [
        x and (x.ids.tolist(), x.scores.tolist()) for x in (regions.objects, regions.attributes)
    ]
    return regions.features.tolist(), regions.boxes.tolist(), regions.width, regions.height, labels


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.text(), st.tuples(st.integers(1, 100), st.booleans(), st.booleans()), min_size=1
    ),
    st.integers(1, 70),
)
def test_a_store_gives_back_what_was_put_in(shapes, width):
    pictures = {
        name: random_regions(count, count, width, *labelled)
        for name, (count, *labelled) in shapes.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        store = write_store(f"{folder}/store", pictures)
        assert {name: as_lists(regions) for name, regions in store.items()} == {
            name: as_lists(regions) for name, regions in pictures.items()
        }
        assert store.region_counts.tolist() == [count for count, *_ in shapes.values()]


def test_shards_are_linked_or_else_copied(monkeypatch):
    monkeypatch.setattr(cache, "PICTURES_IN_SHARD", 2)
    pictures = {str(n): random_regions(n) for n in range(5)}
    write_store("linked", pictures)
    assert [path.stat().st_nlink for path in Path("linked/shards").iterdir()] == [2, 2, 2]

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert as_lists(write_store("copied", pictures)["4"]) == as_lists(pictures["4"])
    assert sorted(os.listdir("copied/shards")) == sorted(os.listdir("linked/shards"))


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: data[:-9] + b"x" * 9])
def test_a_damaged_shard_is_named_and_never_reused(damage):
    write_store("store", {"a": random_regions(0, 50, 100)})
    (shard,) = Path("store/shards").iterdir()
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(InputError, match=f"{shard.name} is missing or damaged"):
        FeatureStore("store")["a"]
    shutil.move("store-pool", cache.cache_folder_of("pool"))
    with cache.open_cache("pool") as pool:
        assert "key0" not in pool


@pytest.mark.parametrize("damage", [lambda data: data[:50], lambda data: data[:-1] + b"x"])
def test_a_damaged_picture_that_awaits_its_shard_is_never_reused(damage):
    with cache.open_cache("pool") as pool:
        for key in ("sound", "damaged"):
            pool.add(key, encode_record(random_regions(0)))
    path = pool.folder / "pending/damaged"
    path.write_bytes(damage(path.read_bytes()))
    with cache.open_cache("pool") as pool:
        assert ("sound" in pool, "damaged" in pool) == (True, False)


def test_a_store_from_a_later_release_is_refused():
    write_store("store", {"a": random_regions(0)})
    manifest = Path("store/store.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="feature store of version 99"):
        FeatureStore("store")


@pytest.mark.parametrize("value", [np.nan, 1e6])
def test_features_that_float16_cannot_hold_are_refused(value):
    with pytest.raises(InputError, match="not finite, or too large"):
        encode_record(Regions(np.full((1, 2), value), np.zeros((1, 4)), 1, 1))


def test_threads_may_be_the_first_to_open_a_shard(monkeypatch):
    def slowly(*arguments, plain=lmdb.open, **options):
        time.sleep(0.05)
        return plain(*arguments, **options)

    write_store("store", {"a": random_regions(0)})
    (shard,) = Path(shutil.copytree("store/shards", "unopened")).iterdir()
    monkeypatch.setattr(lmdb, "open", slowly)
    with ThreadPoolExecutor(4) as threads:
        assert len(set(map(id, threads.map(open_shard, [shard] * 4)))) == 1
