"""With the real DVC: choosing a model by name, bringing your own, and bringing a trained MCAN."""

import json
import re
import shutil

import msgspec
import numpy as np
import pytest
import torch

from tests.conftest import needs_detectron2
from tests.imports import PROJECT
from tests.recipes import recipe_weights
from tests.test_reruns import MODEL
from tests.test_store import random_regions
from tests.tiny_models import tiny_encoder
from tests.workspaces import Workspace
from vqa_pipeline.batching.loader import make_batch
from vqa_pipeline.cli.import_mcan import import_checkpoint
from vqa_pipeline.errors import InputError
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.parquet import read_table
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.predict import Predictor

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/models.md").read_text(), re.S)
PICTURE = "data/scenes/val/10000000.png"


@pytest.fixture
def workspace(tiny_demo, tmp_path):
    return tiny_demo.copy(tmp_path / "copy")


def assert_asking_repeats_evaluate(workspace, model="data/model", described=None, **options):
    predictor = Predictor(workspace / model, **options)
    for row in read_table(workspace / "data/results/val.parquet").to_pylist():
        picture, given = workspace / f"data/scenes/val/{row['image_id']}.png", ""
        given = described[row["image_id"]] if described else ""
        prediction = predictor.ask(picture, row["question"], 99, given)
        assert prediction.answer == row["answer"]
    return prediction


@pytest.mark.parametrize("name", [pytest.param("rada", marks=needs_detectron2), "joint", "counter"])
def test_a_name_alone_trains_scores_reports_and_answers_without_extracting(workspace, name):
    workspace.set({"model.options.left_over": 1})
    workspace.commit()
    workspace.set({"model.name": name, "train.loss": "softmax"})
    assert workspace.repro().stages == MODEL
    assert f"{name} ·" in (workspace / "data/report.html").read_text()
    prediction = assert_asking_repeats_evaluate(workspace)
    with pytest.raises(InputError, match=f"holds a {name}, and not your own model"):
        Predictor(workspace / "data/model", code="my_model:MyModel")
    assert sum(one.score for one in prediction.answers) == pytest.approx(1)
    assert (bool(prediction.regions), bool(prediction.description)) == (
        name != "joint",
        name == "rada",
    )


def test_dvc_does_not_complain_of_a_caption_pipeline_that_has_not_run(workspace):
    for command in ("metrics diff", "plots diff", "checkout"):
        assert not re.search("failed|WARN", workspace.run("dvc", *command.split()).stderr)
    assert "not a captioner folder" in workspace.error("vqa", "caption", PICTURE)
    workspace.set({f"captions.scenes.{split}": 2 for split in ("train", "val", "test")})
    assert workspace.repro("captioning/dvc.yaml:caption_features").extracted == 6
    workspace.run("git", "checkout", ".")
    workspace.run("dvc", "checkout")
    assert "makes this" in (workspace / "data/captioning/features/store.json").read_text()
    assert "not a captioner folder" in workspace.error("vqa", "caption", PICTURE)


def test_rada_reads_a_file_of_descriptions_through_an_encoder_that_its_export_keeps(workspace):
    ids = read_table(workspace / "data/tables/pictures.parquet")["image_id"].to_pylist()
    described = {image_id: f"a {'big ' * (int(image_id) % 3)}cat" for image_id in ids}
    encoder = tiny_encoder(workspace / "inputs/encoder")
    workspace.set(
        {"model.name": "rada", "model.descriptions": "file", "model.text_encoder": "inputs/encoder"}
    )
    assert "dataset.descriptions is null" in workspace.error()
    rows = "".join(f"{image_id}.png,{text}\n" for image_id, text in described.items())
    (workspace / "inputs/d.csv").write_text(f"image,caption\n{rows}")
    workspace.set({"dataset.descriptions": "inputs/d.csv"})
    run = workspace.repro()
    assert run.stages == {"prepare"} | MODEL
    assert re.findall(r"Encoding (\d+) of", run.output) == ["3", "0", "0", "0", "0"]
    workspace.run("vqa", "export", "exported")

    (workspace / "q.csv").write_text("image,question,Caption\n0.png,How many?,a cat\n")
    workspace.run("vqa", "predict", "q.csv", "data/scenes/train", "out.json")
    assert workspace.json("out.json")[0]["predicted_answer"]
    tiny_encoder(encoder, seed=1)
    assert "is not the model.text_encoder" in workspace.error("vqa", "ask", PICTURE, "How many?")
    assert workspace.repro("train").stages == {"train"}
    shutil.rmtree(encoder)
    assert_asking_repeats_evaluate(workspace, "exported", described)
    with pytest.raises(InputError, match="trained on given descriptions, so it needs one"):
        Predictor(workspace / "exported").ask(workspace / PICTURE, "How many?")
    workspace.set({"train.init_from": "exported"})
    assert workspace.repro("evaluate").stages >= {"train", "evaluate"}


def test_features_without_labels_are_refused_before_any_is_extracted(workspace):
    workspace.set({"model.name": "rada", "features.source": "none"})
    assert "these features have no object names" in workspace.error()
    assert workspace.json("data/features/store.json")["extractor"]["kind"] != "none"


def test_changed_priors_keep_the_pictures_and_turn_the_usual_answers_round(workspace):
    workspace.set({"dataset.scenes.changed_priors": True})
    assert workspace.repro("extract_features").extracted == 0
    workspace.set({"dataset.scenes.train": 300, "dataset.scenes.val": 300})
    workspace.repro("prepare")
    answers = read_table(workspace / "data/tables/answers.parquet").to_pandas()
    shares = answers.groupby(["split", "question_type"])["main_answer"].value_counts(normalize=True)
    assert shares["train", "is there", "yes"] > 0.85 < shares["val", "is there", "no"]
    moved = (
        shares["train"].sub(shares["val"], fill_value=0).abs().groupby("question_type").sum() / 2
    )
    assert len(moved) == 5
    assert (moved > 0.6).all()


def test_the_manuals_own_model_reruns_when_it_or_a_helper_is_edited(workspace):
    (workspace / "helper.py").write_text("open('imported', 'w').close()\n")
    (workspace / "my_model.py").write_text(f"import helper\n{EXAMPLE}")
    workspace.set({"model.name": "my_model:MyModel", "model.options.hidden": 12})
    assert workspace.repro().stages == MODEL
    assert workspace.repro().stages == set()
    assert (workspace / "data/model/code/my_model.py").read_text().endswith(EXAMPLE)
    workspace.replace("helper.py", "\n", "  # edited\n")
    assert workspace.repro().stages == MODEL

    workspace.run("vqa", "export", "exported", "--code", "my_model:MyModel")
    (workspace / "imported").unlink()
    assert "run only if you name it" in workspace.error("vqa", "ask", PICTURE, "How many?")
    assert not (workspace / "imported").exists()
    for name in ("my_model.py", "helper.py"):
        (workspace / name).unlink()
    code = str(workspace / "exported/code/my_model:MyModel")
    assert_asking_repeats_evaluate(workspace, "exported", code=code)
    assert SavedModel.load(workspace / "exported", code).network.module.lstm.hidden_size == 12


def test_a_queued_experiment_trains_the_code_as_it_was_queued(workspace):
    (workspace / "my_model.py").write_text(EXAMPLE)
    workspace.commit()
    changes = ("-S", "model.name=my_model:MyModel", "-S", "++model.options.hidden=12")
    workspace.run("dvc", "exp", "run", "--queue", "--name", "queued", *changes, "train")
    (workspace / "my_model.py").write_text("raise SystemExit('edited')")
    workspace.run("dvc", "exp", "run", "--run-all")
    workspace.run("dvc", "exp", "apply", "queued")
    assert workspace.json("data/model/model.json")["code"] == {"my_model.py": EXAMPLE}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class MyModel", "class Other", "has no torch module named MyModel"),
        ("class MyModel", "class My Model", r"my_model.py, line \d+, is not Python"),
        ("hidden=", "width=", "must take .* model.options by name: .* 'hidden'"),
        ("return self.classifier(", "return sum(", r"must return logits \[\d+, \d+\], not \[12\]"),
    ],
)
def test_a_fault_in_an_own_model_is_named(workspace, old, new, message):
    assert old in EXAMPLE
    (workspace / "my_model.py").write_text(EXAMPLE.replace(old, new))
    workspace.set({"model.name": "my_model.py:MyModel", "model.options.hidden": 12})
    assert re.search(message, workspace.error())


def test_an_own_model_with_tied_weights_and_vectors_outside_its_state_loads_whole(tmp_path):
    source = EXAMPLE.replace("self.embedding(token_ids)", "self.vectors[token_ids]")
    source = source.replace(
        "self.score =", "self.vectors, self.tied = vectors, self.lstm\n        self.score ="
    )
    (tmp_path / "plain.py").write_text(source)
    old = SavedModel.load(PROJECT / "tests/samples/version-1/model")
    settings = old.network.settings.model_copy(update={"name": "plain:MyModel"})
    vectors, kind = old.network.embedding.weight.detach(), CustomCode.named(settings.name).load()
    network = build_network(settings, old.manifest.sizes, vectors, kind)
    manifest = msgspec.structs.replace(old.manifest, model=settings.model_dump())
    SavedModel(manifest, network, old.trained_on).save(tmp_path / "model")
    batch = make_batch(np.array([[2, 3]]), [random_regions(0, width=manifest.sizes.feature_width)])
    assert torch.equal(
        SavedModel.load(tmp_path / "model", settings.name).network(batch), network(batch)
    )


def test_own_code_is_followed_into_packages_and_not_into_libraries(tmp_path):
    sources = {
        "nets/mine.py": "import torch, beside\nfrom nets.parts import a\ndef f():\n import lib.b",
        "nets/beside.py": "",
        "nets/parts.py": "",
        "lib/__init__.py": "",
        "lib/b.py": "from . import c",
        "lib/c.py": "import lib.b",
        "lib/unused.py": "",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = CustomCode.named("nets/mine:Net").files().values()
    assert {str(path.relative_to(tmp_path)) for path in found} == set(sources) - {"lib/unused.py"}


def test_own_code_imports_the_very_files_that_are_stamped(tmp_path):
    (tmp_path / "nets").mkdir()
    source = (
        "import torch, twice\nfrom .dotted import B\nclass Net(torch.nn.Module): a = twice.A + B"
    )
    files = {
        "nets/mine.py": source,
        "nets/twice.py": "A = 1",
        "twice.py": "A = 2",
        "nets/dotted.py": "B = 10",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert CustomCode.named("nets/mine:Net").files()["twice.py"] == tmp_path / "nets/twice.py"
    script = "from vqa_pipeline.models.custom_code import CustomCode\n"
    script += "print(CustomCode.named('nets/mine:Net').load().a)"
    assert Workspace(tmp_path).run("python", "-c", script).stdout == "11\n"


@pytest.fixture
def mcan(reference, tmp_path):
    """The files of an MCAN with 200 words and 64 answers, and a function that imports them."""
    answers = {f"a{n}": n for n in reversed(range(64))}
    (tmp_path / "answers.json").write_text(
        json.dumps([answers, {n: a for a, n in answers.items()}])
    )
    questions = [{"question_id": n, "image_id": 0, "question": f"W{n}, w0?"} for n in range(198)]

    def imported(weights, words=198, **options):
        (tmp_path / "q.json").write_text(json.dumps({"questions": questions[:words]}))
        content = {"state_dict": weights, "optimizer": {}, "lr_base": 1e-4}
        torch.save(content, tmp_path / "epoch13.pkl", _use_new_zipfile_serialization=False)
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        files = (tmp_path / name for name in ("epoch13.pkl", "model", "answers.json"))
        import_checkpoint(*files, None, [tmp_path / "q.json"], "bottom-up", options.get("heads", 8))
        return SavedModel.load(tmp_path / "model")

    return recipe_weights(reference / "golden/mcan/manifest.json"), imported


def test_both_projects_checkpoints_import_with_their_own_numbering(mcan):
    weights, imported = mcan
    first = imported({f"module.{name}": tensor for name, tensor in weights.items()})
    renamed = {n.replace("img_feat_linear", "adapter.frcn_linear"): t for n, t in weights.items()}
    second = imported(renamed, words=197)
    assert first.manifest.words[:4] == ["PAD", "UNK", "w0", "w1"]
    assert second.manifest.words[:4] == ["PAD", "UNK", "CLS", "w0"]
    assert first.manifest.answers[:2] == ["a0", "a1"]
    assert first.manifest.weights_sha256 == second.manifest.weights_sha256
    assert not first.manifest.knows_its_training


def test_a_checkpoint_that_does_not_fit_is_refused(mcan, tmp_path):
    weights, imported = mcan
    faults = {
        "has 200 words, but 199 were given": lambda: imported(weights, words=197),
        "not an MCAN of 7 heads": lambda: imported(weights, heads=7),
        "not an MCAN: it has no weights": lambda: imported({"rnn.weight": torch.ones(1)}),
        "USE_BBOX_FEAT": lambda: imported({"adapter.bbox_linear.weight": torch.ones(1)}),
        "not a torch checkpoint of plain tensors": lambda: imported({"a": tmp_path}),
    }
    for message, attempt in faults.items():
        with pytest.raises(InputError, match=message):
            attempt()
        assert not (tmp_path / "model").exists()
