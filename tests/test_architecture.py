import subprocess
import sys

import pytest

from tests.imports import PROJECT, imported_names, source_files
from vqa_pipeline.extractors.extract import ALWAYS_DECIDING, DECIDING_MODULES
from vqa_pipeline.params import read_yaml
from vqa_pipeline.pipeline.stages import PIPELINES

STAGES = {n: s for file in PIPELINES for n, s in read_yaml(PROJECT / file)["stages"].items()}
TRACKED = [name for name, stage in STAGES.items() if not stage.get("always_changed")]
PACKAGE = [str(path.relative_to(PROJECT)) for path in (PROJECT / "vqa_pipeline").rglob("*.py")]


@pytest.mark.parametrize("stage", TRACKED)
def test_a_stage_depends_on_exactly_the_code_that_it_imports(stage):
    listed = {dep for dep in STAGES[stage]["deps"] if dep.endswith(".py")}
    assert listed == source_files(f"stages/{stage}.py")


@pytest.mark.parametrize("stage", ["detector", "extract_features"])
def test_extraction_depends_on_no_text_model_or_training_code(stage):
    later = ("/text/", "/models/", "/training/", "/evaluation/", "features/reader.py")
    assert not [dep for dep in STAGES[stage]["deps"] if any(part in dep for part in later)]


@pytest.mark.parametrize("kind", DECIDING_MODULES)
def test_kept_features_are_named_by_all_the_code_that_makes_them(kind):
    def file(module):
        return f"vqa_pipeline/{module.replace('.', '/')}.py"

    listed = {file(module) for module in (*DECIDING_MODULES[kind], *ALWAYS_DECIDING)}
    used = source_files(file(DECIDING_MODULES[kind][0]))
    assert {path for path in used if "/vision/" in path and "settings" not in path} <= listed


def test_answering_depends_on_no_captioning_code():
    for stage in read_yaml(PROJECT / "dvc.yaml")["stages"].values():
        assert not [dep for dep in stage.get("deps", ()) if "/captioning/" in dep]


def test_every_cached_output_of_captioning_has_a_recorded_hash():
    recorded = read_yaml(PROJECT / "captioning/dvc.lock")["stages"]
    for name, stage in read_yaml(PROJECT / "captioning/dvc.yaml")["stages"].items():
        assert set(stage["outs"]) <= {out["path"] for out in recorded[name]["outs"]}


def test_only_the_detector_imports_detectron2():
    importers = [p for p in PACKAGE if any(n.startswith("detectron2") for n in imported_names(p))]
    assert importers
    assert all(path.startswith("vqa_pipeline/vision/detector/") for path in importers)


@pytest.mark.parametrize("layer", ["models", "text", "features"])
def test_lower_layers_import_no_other_layer(layer):
    for path in (path for path in PACKAGE if path.startswith(f"vqa_pipeline/{layer}/")):
        assert {file.split("/")[1] for file in source_files(path) if file.count("/") > 1} == {layer}


def test_training_and_its_benchmark_run_without_detectron2_dvc_or_gensim():
    block = "import sys; sys.modules.update(detectron2=None, dvc=None, gensim=None)"
    code = f"{block}; import stages.train, stages.evaluate, benchmarks.__main__"
    subprocess.run([sys.executable, "-c", code], cwd=PROJECT, check=True)
