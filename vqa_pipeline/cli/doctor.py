"""vqa doctor"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from vqa_pipeline.datasets.build import read_dataset
from vqa_pipeline.datasets.captions import read_descriptions
from vqa_pipeline.datasets.image_files import Pictures, is_picture
from vqa_pipeline.datasets.image_index import files_of
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.errors import InputError, printable, some_of
from vqa_pipeline.extractors.imagenet import hub_name
from vqa_pipeline.extractors.settings import ENCODER, FeatureSettings
from vqa_pipeline.io.downloads import cache_folder
from vqa_pipeline.io.hub import Pretrained, is_here
from vqa_pipeline.io.parquet import in_splits, require_run_splits
from vqa_pipeline.io.paths import kept_work
from vqa_pipeline.models.settings import QUESTION_ENCODER, ModelSettings
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.idle_changes import refuse_idle_changes
from vqa_pipeline.pipeline.sources import Sources, protect_from_stages, resolve_sources
from vqa_pipeline.text.answers import frequent_answers
from vqa_pipeline.text.settings import AnswerSettings, VocabSettings

Finding = tuple[str, str]  # ok, note or fault; and what to say
LIBRARIES = ("pyarrow", "torch", "torchvision", "timm", "transformers", "lmdb", "gensim", "dvc")
LEAST_FREE_BYTES, USUAL_WIDTH = 2e9, 2048
ENCODER_WIDTH, ENCODER_PATCH, ENCODER_SIZE = 768, 16, 384  # BLIP-VQA's


def examine() -> None:
    checks: list[Callable[[], Iterator[Finding]]] = [_programs, _libraries, _device]
    checks += [_workspace, _data, _disk] if PARAMS.exists() else [_no_workspace]
    faults = 0
    for check in checks:
        findings: list[Finding] = []
        try:
            findings.extend(check())
        except (InputError, OSError, ImportError) as error:
            findings.append(("fault", str(error)))
        for level, text in findings:
            print(printable(f"{level:5}  {text}"), flush=True)
            faults += level == "fault"
    if faults:
        raise InputError(f"{faults} of these must be put right before `dvc repro`")


def _programs() -> Iterator[Finding]:
    yield "ok", f"vqa-pipeline {version('vqa-pipeline')} on Python {sys.version.split()[0]}"
    own = Path(sys.executable).parent
    if Path(shutil.which("python") or "").parent.resolve() != own.resolve():
        yield "fault", f"the stages would run another python; use ./run, or put {own} first on PATH"
    if not shutil.which("git"):
        yield "fault", "DVC needs git; install it"
    elif subprocess.run(["git", "var", "GIT_AUTHOR_IDENT"], capture_output=True).returncode:
        yield "note", "experiments need git's user.name and user.email; set them with `git config`"


def _libraries() -> Iterator[Finding]:
    # In a process of its own, since builds that do not match can crash as they load.
    names = [*LIBRARIES, *(["detectron2.layers"] if find_spec("detectron2") else [])]
    code = f"import vqa_pipeline, {', '.join(names)}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip() or "a crash").splitlines()[-1]
        yield "fault", f"the libraries do not load ({reason}); make a fresh environment"
        return
    yield "ok", ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    if find_spec("detectron2"):
        yield "ok", "detectron2 loads, so region features work"
    else:
        yield "note", "detectron2 is not installed; region features need it, from conda-forge"
    if not find_spec("gradio"):
        yield "note", "Gradio is not installed; `vqa serve` needs the extra named serve"


def _device() -> Iterator[Finding]:
    from vqa_pipeline.runtime.device import choose_hardware, has_idle_gpu

    yield "ok", f"work runs on {choose_hardware()}"
    if has_idle_gpu():
        yield (
            "fault",
            "torch cannot use this host's GPU; install a CUDA build or set VQA_DEVICE=cpu",
        )


def _no_workspace() -> Iterator[Finding]:
    yield "note", "this folder has no params.yaml; `vqa init DIR` makes a workspace"


@cache
def _sources() -> Sources:
    return resolve_sources(read_yaml(PARAMS))


def _encoders() -> dict[str, str | None]:
    model, features = ModelSettings.read(), FeatureSettings.read()
    named = {ENCODER: hub_name(features.encoder.network) if _sources().kind == "encoder" else None}
    return {} if _sources().initial else named | model.encoders


def _workspace() -> Iterator[Finding]:
    sources = _sources()
    yield "ok", f"params.yaml is valid, and its features are: {sources.kind}"
    sources.features.require_libraries()
    refuse_idle_changes(read_yaml(PARAMS))
    protect_from_stages(inputs := sources.inputs())
    absent = list({source.whole: source for source in inputs if not source.is_here}.values())
    for source in (source for source in absent if not source.is_remote):
        yield "fault", f"{source} does not exist; put it there, or change that parameter"
    if remote := [source.parameter for source in absent if source.is_remote]:
        yield "note", f"still to download: {some_of(remote)}; `vqa download` does so ahead of a run"
    if any(source in absent and source.is_remote for source in sources.pictures):
        yield (
            "note",
            "the room for pictures not yet downloaded, and for their features, is not counted",
        )
    for parameter, name in _encoders().items():
        if name and not is_here(parameter, name):
            yield "note", f"{parameter} ({name}) is still to download; `vqa download` does so"
    if inputs and not absent:
        yield "ok", "every input is on this machine"


def _data() -> Iterator[Finding]:
    """What the first stages would refuse. It reads the questions, and downloads nothing."""
    try:
        sources, params = _sources(), read_yaml(PARAMS)
    except InputError:  # reported with the workspace
        return
    dataset = DatasetSettings.read(params)
    if not all(file.is_here for file in dataset.question_files()):
        return
    with redirect_stdout(None):
        tables = read_dataset(dataset)
    read_descriptions(dataset, tables["pictures"])
    require_run_splits(tables["answers"], params)
    in_splits(tables["questions"], VocabSettings.read(params).splits, "vocab.splits")
    frequent_answers(tables["answers"], AnswerSettings.read(params))
    yield "ok", f"the {len(tables['questions']):,} questions have the splits that params.yaml names"
    if name := ModelSettings.read(params).encodes_questions_with:
        if is_here(QUESTION_ENCODER, name):
            from vqa_pipeline.batching.question_encoder import question_encoder

            encoder = question_encoder(Pretrained.named(QUESTION_ENCODER, name))
            encoder.require_readable(tables["questions"]["question"].to_pylist())
        words = sum(len(text.split()) + 3 for text in tables["questions"]["question"].to_pylist())
        size = 2 * ENCODER_WIDTH * words / 1e9
        yield "ok", f"the question encoder's states may take {size:,.1f} GB of disk"
    for split, rows in tables["pictures"].to_pandas().groupby("listed_in"):
        if sources.features.reads_pictures and all(s.is_here for s in dataset.images(split)):
            files_of(Pictures(dataset.images(split), dataset.numbers_pictures), list(rows["name"]))


def _disk() -> Iterator[Finding]:
    free, needed = shutil.disk_usage(".").free, _size_of_features()
    if needed and not any(kept_work().glob("features/*/shards/*")):
        enough = free > needed + LEAST_FREE_BYTES
        estimate = (
            f"the features may take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free"
        )
        yield ("ok", estimate) if enough else ("fault", f"{estimate}; use a larger disk")
    elif free < LEAST_FREE_BYTES:
        yield "fault", f"only {free / 1e9:.1f} GB are free; try `dvc gc` or `vqa clean`"
    else:
        yield "ok", f"{free / 1e9:,.0f} GB are free"
    nearest = next(
        folder for folder in (cache_folder(), *cache_folder().parents) if folder.exists()
    )
    if not os.access(nearest, os.W_OK):
        yield "note", f"downloads cannot be written to {cache_folder()}; set VQA_CACHE"
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        Path(scratch, "file").touch()
        try:
            os.link(Path(scratch, "file"), Path(scratch, "link"))
        except OSError:
            yield "note", "this disk has no hard links, so features take three times their size"


def _size_of_features() -> int:
    """For the pictures that are here, with features 2,048 wide."""
    try:
        sources, settings = _sources(), FeatureSettings.read()
    except InputError:  # reported with the workspace
        return 0
    places = {
        s.whole: s for s in sources.pictures if s.is_here and s.parameter.startswith("dataset.")
    }
    count = sum(is_picture(file) for _, file in Pictures(list(places.values())).files())
    side = (sources.question_image_size or ENCODER_SIZE) // ENCODER_PATCH
    tokens = (1 + side**2) * ("blip" in (sources.question_encoder or "").lower())
    values = USUAL_WIDTH * sources.features.usual_regions(settings) + ENCODER_WIDTH * tokens
    return 2 * values * count
