import re
import subprocess
import sys

import pytest

from tests.imports import LAYERS, PROJECT, code_of, imported_files, imported_names
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.stages import CODE, PIPELINES, path_of

STAGES = {n: s for file in PIPELINES for n, s in read_yaml(PROJECT / file)["stages"].items()}
TRACKED = [name for name, stage in STAGES.items() if not stage.get("always_changed")]
PACKAGE = [str(path.relative_to(PROJECT)) for path in (PROJECT / "vqa_pipeline").rglob("*.py")]


def test_each_layer_imports_only_those_before_it():
    def place(file):
        return ["__init__.py", *LAYERS].index(file.split("/")[1])

    upwards = [(a, b) for a in PACKAGE for b in imported_files(a) if place(b) > place(a)]
    assert upwards == []


def test_the_manual_lists_the_layers_in_their_order():
    manual = (PROJECT / "docs/contributing.md").read_text()
    assert re.findall(r"^  ([\w.]+)/? ", manual, re.MULTILINE) == LAYERS


@pytest.mark.parametrize("stage", TRACKED)
def test_a_stage_depends_on_exactly_the_layers_that_it_imports(stage):
    assert [dep for dep in STAGES[stage]["deps"] if dep.startswith(CODE)] == code_of(stage)


@pytest.mark.parametrize(
    ("stages", "layers"),
    [
        (["detector", "extract_features"], ["text", "models", "evaluation", "training"]),
        (["train", "evaluate"], ["datasets", "extractors", "reports"]),
    ],
)
def test_frozen_work_and_learning_do_not_depend_on_each_others_code(stages, layers):
    deps = {dep for stage in stages for dep in STAGES[stage]["deps"]}
    assert not deps & {f"vqa_pipeline/{layer}" for layer in layers}


def test_the_evaluation_knows_no_model():
    for path in (path for path in PACKAGE if "/evaluation/" in path):
        assert {file.split("/")[1] for file in imported_files(path)} <= {
            *("errors.py", "params.py", "io", "text", "evaluation")
        }


def test_dvc_owns_no_folder_but_a_stores_shards():
    outs = [path_of(out) for stage in STAGES.values() for out in stage["outs"]]
    assert {out.rpartition("/")[2] for out in outs if "." not in out} == {"shards"}


def test_answering_depends_on_no_captioning_code():
    for stage in read_yaml(PROJECT / "dvc.yaml")["stages"].values():
        assert not [dep for dep in stage.get("deps", ()) if "captioning" in dep]


def test_every_cached_output_of_captioning_has_a_recorded_hash():
    recorded = read_yaml(PROJECT / "captioning/dvc.lock")["stages"]
    for name, stage in read_yaml(PROJECT / "captioning/dvc.yaml")["stages"].items():
        assert set(map(path_of, stage["outs"])) <= {out["path"] for out in recorded[name]["outs"]}


def test_only_the_detector_imports_detectron2():
    importers = [p for p in PACKAGE if any(n.startswith("detectron2") for n in imported_names(p))]
    assert importers
    assert all(path.startswith("vqa_pipeline/extractors/faster_rcnn/") for path in importers)


def test_training_and_its_benchmark_run_without_detectron2_dvc_or_gensim():
    block = "import sys; sys.modules.update(detectron2=None, dvc=None, gensim=None)"
    code = f"{block}; import stages.train, stages.evaluate, benchmarks.__main__"
    subprocess.run([sys.executable, "-c", code], cwd=PROJECT, check=True)
