"""No picture and no row reaches training from a split that is scored."""

import io
import json
import shutil
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.test_real_data import SMALL_GRID, SMALL_MODEL
from tests.test_table_scores import english_slake, save, tables_of
from tests.workspaces import Workspace
from vqa_pipeline.captioning.held_out import pictures_to_leave_out
from vqa_pipeline.datasets.appearance import appearance_of
from vqa_pipeline.datasets.captions import read_captions
from vqa_pipeline.datasets.image_files import is_picture
from vqa_pipeline.datasets.scenes.drawing import compose_scene, draw_png
from vqa_pipeline.datasets.splits import held_out
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.near_copies import MOST_BITS_APART, group_copies
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.io.resources import Input


def splits(name, *assignments):
    return tables_of(name, *assignments)["split"].to_pylist()


@pytest.mark.parametrize("column", ["split", "set", "Partition", "x7"])
@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_split_column_is_known_by_its_values(column, suffix):
    name = save(f"t.{suffix}", answer="x", **{column: ["Training", "validate", "TESTING"]})
    assert splits(name) == ["train", "val", "test"]
    assert splits(name, "columns.split=false") == ["train"] * 3


@pytest.mark.parametrize(
    "columns",
    [
        {"set": ["train", "test", ""]},
        {"set": ["train2014", "val2014"]},
        {"set": ["train", "holdout"]},
        {"set": ["test", "test"]},
        {"phrase_type": ["para", "test_para"]},
        {"is_test": [0, 1]},
        {"old": ["train", "test"], "new": ["test", "train"]},
    ],
    ids=str,
)
def test_a_doubtful_split_column_stops_the_run_and_says_what_to_do(columns):
    name = save("t.csv", answer="x", **columns)
    with pytest.raises(InputError, match=f"column {next(iter(columns))} .*dataset.columns.split"):
        splits(name)
    assert set(splits(name, "columns.split=false")) == {"train"}


def test_other_columns_are_not_taken_for_splits():
    others = {"vehicle": ["train", "bus"], "status": ["valid", "invalid"], "set": ["train"] * 2}
    assert splits(save("t.csv", answer=["train", "test"], **others)) == ["train"] * 2


@pytest.mark.parametrize("column", ["split", "set"])
@pytest.mark.parametrize("own", ["val", "test"])
def test_a_row_of_a_held_out_file_is_never_trained_on(own, column):
    train, other = (
        save("a.csv", answer=["x"]),
        save("b.csv", answer="x", **{column: [own, "train"]}),
    )
    with pytest.raises(
        InputError, match=f"line 3: the split is 'train', but this is the file of {own}"
    ):
        splits(train, f"{own}.questions={other}")
    assert splits(train, f"{own}.questions={other}", "columns.split=false") == ["train", own, own]


def test_caption_tables_follow_the_same_rules():
    source = Input("captions", save("t.csv", caption="a cat", partition=["train", "test"]))
    assert [caption.split for caption in read_captions(source, "train")] == ["train", "test"]
    with pytest.raises(InputError, match="split is train, but it is the file of test"):
        read_captions(source, "test")


def drawn(seed):
    return draw_png(compose_scene(Random(seed)), Random(seed))


def resized(data, scale=0.6, quality=75):
    picture = Image.open(io.BytesIO(data)).convert("RGB")
    size = [round(side * scale) for side in picture.size]
    picture.resize(size).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()


@pytest.mark.parametrize("folder", ["daquar", "vqa-rad"])
def test_real_pictures_are_copies_of_their_resized_selves_and_of_no_other(reference, folder):
    files = [f.read_bytes() for f in sorted((reference / f"data/{folder}/images").iterdir())[:100]]
    groups = group_copies([appearance_of(data) for data in (*files, *map(resized, files))])
    assert len(set(groups[:100])) == 100
    assert groups[:100].tolist() == groups[100:].tolist()


def test_pictures_that_differ_only_in_colour_are_no_copies():
    def plain(colour):
        Image.new("RGB", (64, 48), colour).save(buffer := io.BytesIO(), "PNG")
        return appearance_of(buffer.getvalue())

    assert len(set(group_copies([plain("red"), plain("blue"), None, None]))) == 4


@given(st.integers(0, 2**32 - 1))
def test_groups_are_those_that_comparing_every_pair_gives(seed):
    random = np.random.default_rng(seed)
    bits = (random.random((6, 256)) < 0.5).repeat(5, axis=0) ^ (random.random((30, 256)) < 0.04)
    apart = (bits[:, None] != bits).sum(2)
    groups = group_copies([np.packbits(row).tobytes() + bytes(48) for row in bits])
    surely, at_most = (np.linalg.matrix_power(apart <= most, 30) for most in (15, MOST_BITS_APART))
    together = groups[:, None] == groups
    assert (surely <= together).all()
    assert (together <= at_most).all()


def test_a_group_that_would_swamp_val_stays_in_training():
    names = [f"{n}.png" for n in range(100)]
    for start in range(40):
        held = held_out(names, 0.1, "", [names[start : start + 61]])
        assert len(held) == 4
    with pytest.raises(InputError, match="two training pictures that are not copies"):
        held_out(names, 0.1, "", [names])


def test_the_captioner_leaves_out_a_near_copy_under_any_name():
    names = ["a.png", "b.png", "c.jpg"]
    captions = pa.table(
        {"split": ["val", "train", "train"], "image_id": names, "number": [None] * 3}
    )
    pictures = pa.table({"image_id": names, "name": names, "key": names})
    described = pictures.append_column("held_out", [[False] * 3])
    looks = dict(
        zip(names, map(appearance_of, (drawn(0), drawn(1), resized(drawn(0)))), strict=True)
    )
    assert pictures_to_leave_out(captions, pictures, described, looks) == ["c.jpg"]


def test_copies_stay_on_one_side_of_the_holdout_and_are_counted_across_given_splits(tmp_path):
    changes = SMALL_MODEL | SMALL_GRID | {"train.epochs": 1, "dataset.holdout": 0.4}
    workspace = Workspace.create(
        tmp_path / "copies", "table-grid", changes | {"dataset.columns.question_id": "id"}
    )
    (images := workspace / "inputs/images").mkdir(parents=True)
    names = [
        form.format(n) for n in range(10) for form in ("p{}.png", "p{} (1).png", "small{}.jpg")
    ]
    for n, name in enumerate(names):
        (images / name).write_bytes(resized(drawn(n // 3)) if "small" in name else drawn(n // 3))
    columns = {"image": names, "answer": "x", "id": [f"{n:03}" for n in range(30)]}
    save(table := str(workspace / "inputs/questions.csv"), **columns)
    workspace.repro()
    sides = (
        read_table(workspace / "data/tables/questions.parquet")["split"].to_numpy().reshape(10, 3)
    )
    assert (sides == sides[:, :1]).all()
    scores = workspace.scores()
    assert (scores["questions"], scores["pictures_also_in_training"]) == (12, 0)
    results = workspace.json("data/results/val.json")
    assert {one["question_id"] for one in results} < set(columns["id"])

    # Val has the resized copies of five training pictures, and five pictures of its own.
    given = ["train" if n < 15 and n % 3 < 2 else "val" for n in range(30)]
    save(table, **columns, question=["Why?"] * 12 + ["How?", "How?"] + ["Why?"] * 16, split=given)
    run = workspace.repro()
    assert run.extracted == 0
    assert "Of those pictures, 5 are near copies" in run.output
    overlap = {
        "pictures_also_in_training": 5,
        "near_copies_in_training": 5,
        "questions_also_in_training": 4,
    }
    assert overlap.items() <= workspace.scores().items()
    shutil.copytree(workspace / "data/model", workspace / "inputs/model")
    save(table, image=["small0.jpg", "small9.jpg"], answer="x", id=[1, 2], split="test")
    printed = workspace.run("vqa", "evaluate", "inputs/model", "--split", "test", "--json").stdout
    assert json.loads(printed)["near_copies_in_training"] == 1


def test_slake_runs_to_a_score_that_needs_its_pictures(reference, tmp_path):
    changes = {
        "dataset.train.images": reference / "data/slake/imgs",
        "dataset.columns.image": "img_name",
    }
    files = {"train": "train", "val": "validate", "test": "test"}
    changes |= {f"dataset.{split}.questions": f"{name}.json" for split, name in files.items()}
    changes |= (
        SMALL_MODEL
        | SMALL_GRID
        | {"train.epochs": 6, "train.learning_rate": 0.003, "train.warmup_epochs": 0}
    )
    workspace = Workspace.create(tmp_path / "slake", "table-grid", changes)
    (workspace / "inputs").mkdir()
    for name in files.values():
        (workspace / f"inputs/{name}.json").write_text(json.dumps(english_slake(reference, name)))
    workspace.repro()
    scores = workspace.scores()
    assert scores["questions"] == 1053
    assert scores["overall"] > scores["question_only"] > scores["shuffled_images"] + 5
    page = (workspace / "data/report.html").read_text()
    assert f'id="question-only">{scores["question_only"]:.2f}<' in page
    assert "give away" not in page


@pytest.mark.full_size
@pytest.mark.parametrize("folder", ["vqa-rad", "daquar", "vqa2-slice-256", "slake"])
def test_the_trial_of_finding_copies(reference, folder):
    paths = sorted(filter(lambda p: is_picture(p.name), (reference / "data" / folder).rglob("*")))
    files = list(dict.fromkeys(path.read_bytes() for path in paths))
    looks = list(map(appearance_of, files))
    joined = (np.bincount(groups := group_copies(looks))[groups] > 1).sum()
    found = [
        len(set(group_copies([looks[n], appearance_of(resized(files[n], scale, quality))]))) == 1
        for n in Random(0).sample(range(len(files)), 150)
        for scale, quality in ((0.25, 75), (0.5, 30), (0.75, 90), (1.5, 60))
    ]
    print(f"\n{folder}: {joined} of {len(files)} joined, {sum(found)} of {len(found)} copies found")
    assert np.mean(found) > 0.98
    assert joined == 0 or folder == "slake"
