"""The downloading presets, against a loopback server that holds a little of VQA v2."""

import json
import re
from pathlib import Path
from random import Random

import pytest

from tests.conftest import needs_detectron2
from tests.servers import serving
from tests.test_downloads import corrupted, zipped
from tests.test_published_detectors import write_narrow_detector
from tests.test_real_data import SMALL_MODEL
from tests.workspaces import Workspace
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.params import leaves
from vqa_pipeline.pipeline.presets import compose

QUICK = SMALL_MODEL | {"dataset.limit": 4, "answers.min_count": 1, "train.epochs": 1}


def official_zips(reference):
    import gzip

    mini, files = reference / "data/vqa2-mini-fullres", {}
    for split in ("train2014", "val2014", "test2015"):
        pictures = sorted((mini / split).iterdir())
        files[f"{split}.zip"] = zipped({f"{split}/{p.name}": p.read_bytes() for p in pictures})
        for path in mini.glob(f"v2_*{split}*.json"):
            members = {path.name: path.read_bytes()}
            if split == "test2015":
                members[path.name.replace("test", "test-dev")] = "{}"
            role = path.stem.rpartition("_")[2].title()
            files[f"v2_{role}_{split[:-4].title()}_mscoco.zip"] = zipped(members)
    vectors = gzip.decompress((reference / "data/glove/glove.6B.300d.subset.txt.gz").read_bytes())
    files["glove.6B.zip"] = zipped({"glove.6B.50d.txt": "", "glove.6B.300d.txt": vectors})
    return files


def addresses_at(server, preset):
    params = compose(preset)
    return {
        key: re.sub("^https?://[^/]+", server.address, value)
        for key, value in leaves(params)
        if str(value).startswith("http")
    }


@needs_detectron2
def test_train_to_val_despite_a_bad_network_and_then_the_submission(reference, tmp_path):
    files = official_zips(reference)
    detector, _ = write_narrow_detector(tmp_path)
    with serving(dict(files)) as server:
        changes = addresses_at(server, "vqa2") | QUICK | detector
        workspace = Workspace.create(tmp_path / "vqa2", "vqa2", changes)

        del server.files["v2_Annotations_Val_mscoco.zip"]
        message = workspace.error()
        assert "dataset.val.annotations: v2_Annotations_Val_mscoco.zip cannot be" in message
        Path(message.rpartition(" at ")[2]).write_bytes(files["v2_Annotations_Val_mscoco.zip"])

        server.files["val2014.zip"] = corrupted(files["val2014.zip"])
        server.cut_at["train2014.zip"] = 15_000_000
        assert "the download of val2014.zip is corrupt" in workspace.error("vqa", "download")
        assert any(name == "train2014.zip" and start for name, start in server.requests)
        server.files["val2014.zip"] = files["val2014.zip"]
        workspace.run("vqa", "download")

        server.requests.clear()
        assert workspace.repro().extracted == 12
        assert server.requests == []
        assert workspace.scores()["split"] == "val"
        assert workspace.repro(VQA_CACHE=str(tmp_path / "another-machine")).stages == set()
        assert server.requests == []

        pictures = {1: 9, 2: 42, 3: 999_999, 4: None}  # in train, in val, and in neither
        data = [{"image_id": number, "coco_id": coco} for number, coco in pictures.items()]
        answers = {10: "Yes.", 11: f"{Random(0).random()}"}
        pairs = [
            {
                "id": n,
                "qas": [
                    {"qa_id": n * i, "question": "Is it?", "answer": a} for i, a in answers.items()
                ],
            }
            for n in pictures
        ]
        server.files["image_data.json.zip"] = zipped({"image_data.json": json.dumps(data)})
        server.files["question_answers.json.zip"] = zipped({"qa.json": json.dumps(pairs)})
        changes = addresses_at(server, "vqa2-test") | QUICK | detector
        workspace.run("vqa", "preset", "vqa2-test")
        workspace.set(changes)
        run = workspace.repro()

    assert "extract_features" not in run.stages
    table = read_table(workspace / "data/tables/questions.parquet").to_pandas()
    extra = table[table.split.str.startswith("extra")]
    assert set(zip(extra.split, extra.image_id, strict=True)) == {
        ("extra", "9"),
        ("extra_val", "42"),
    }
    assert f"on {table.split.isin(['train', 'val']).sum() + 2} questions" in run.output
    assert workspace.scores() == {}
    submitted = [result["question_id"] for result in workspace.json("data/results/test.json")]
    assert submitted == table[table.split == "test"].question_id.tolist()


def test_visual_genome_about_val_pictures_is_refused_unless_val_is_trained_on():
    from vqa_pipeline.errors import InputError

    with pytest.raises(InputError, match="extra_val, whose pictures are val's"):
        compose("vqa2", ["train.splits=[train, extra, extra_val]"])
