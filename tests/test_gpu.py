"""`pytest -m gpu`: whole trainings and an extraction on a GPU, beside the CPU's.

The ordinary suite runs the same tests with a CPU standing in: it replays recorded steps, and moves
a recurrent layer's weights whenever cuDNN would.
"""

import io
import subprocess
import sys
import tempfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn

from benchmarks.workload import stored_pictures
from tests.imports import PROJECT
from tests.recording import recorded_step, use_the_gpus_kernels
from tests.tiny_models import tiny_blip, tiny_siglip, tiny_timm
from vqa_pipeline.batching import gpu_features as resident
from vqa_pipeline.batching.answer_embeddings import embed_answers
from vqa_pipeline.batching.descriptions import texts_to_read
from vqa_pipeline.batching.loader import Examples, Targets, load_batches
from vqa_pipeline.batching.question_encoder import ImageTokens, question_encoder
from vqa_pipeline.captioning.examples import CaptionExamples
from vqa_pipeline.captioning.mrnn import MultimodalRnn
from vqa_pipeline.captioning.picture_network import ScratchNetwork
from vqa_pipeline.captioning.settings import CaptionerSettings
from vqa_pipeline.captioning.training import train_captioner
from vqa_pipeline.datasets.image_index import all_pictures
from vqa_pipeline.extractors.encoder import EncoderExtractor
from vqa_pipeline.extractors.extract import extract_store
from vqa_pipeline.extractors.grid import GridExtractor
from vqa_pipeline.extractors.vgg_stem import VggStem
from vqa_pipeline.features import FeatureStore
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.record import Regions
from vqa_pipeline.inference.classifier import Classifier, fingerprints
from vqa_pipeline.inference.explain import explain
from vqa_pipeline.inference.manifest import ModelManifest
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.io.parquet import with_token_ids
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.custom_code import CustomCode
from vqa_pipeline.models.settings import NAMES, ModelSettings, Sizes
from vqa_pipeline.pipeline.presets import compose
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import Hardware, choose_hardware
from vqa_pipeline.text.tokens import encode
from vqa_pipeline.training import cuda_graphs as capture
from vqa_pipeline.training import loop
from vqa_pipeline.training.frozen_parts import fit_statistics
from vqa_pipeline.training.settings import TrainSettings

CPU = Hardware(torch.device("cpu"), torch.float32)
WORDS, ANSWERS = ["PAD", "UNK", "what", "is", "it", "not"], ["ant", "bee", "cat", "dog"]
PICTURES, EPOCHS, OWN = 32, 4, "own:Model"
DESCRIBED = {str(n): "it is" if n % 2 else "it" for n in range(PICTURES)}
OWN_CODE = """
from torch import nn

class Model(nn.Module):
    def __init__(self, vectors, feature_width, answers):
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(vectors, freeze=False)
        self.lstm = nn.LSTM(vectors.shape[1], feature_width, batch_first=True)
        self.classifier = nn.Linear(feature_width, answers)

    def forward(self, token_ids, is_word, features, boxes, is_region):
        self.lstm.flatten_parameters()  # as much published code does
        states = self.lstm(self.embedding(token_ids))[0] * is_word[..., None]
        return self.classifier(states.sum(1) * features.sum(1))
"""


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "stand-in":
        use_the_gpus_kernels(monkeypatch)
        monkeypatch.setattr(nn.RNNBase, "flatten_parameters", move_weights)
        yield CPU
        return
    if not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    monkeypatch.setenv("VQA_DEVICE", "cuda")
    yield choose_hardware("float32")
    torch.cuda.synchronize()
    torch.cuda.set_stream(torch.cuda.default_stream())


@torch.no_grad()
def move_weights(layer):
    for weights in layer.parameters():
        weights.set_(weights.clone())


def choose_mode(mode, device, monkeypatch):
    monkeypatch.setenv("VQA_EAGER", str(int(mode == "eager")))
    if not device.on_gpu and mode == "eager":
        monkeypatch.setattr(resident, "MOST_ON_A_CPU", 0)
        monkeypatch.setenv("VQA_WORKERS", "4")
    elif not device.on_gpu:
        monkeypatch.setattr(loop, "fastest_step", recorded_step)


@pytest.fixture(scope="module")
def data():
    """Each picture shows an animal, and the word `not` asks for the next one."""
    random, pictures = np.random.default_rng(0), []
    for n in range(PICTURES):
        count = random.integers(2, 14)
        features = np.eye(16)[n % 4] * 3 + random.random((count, 16))
        boxes = np.sort(random.uniform(0, 99, (count, 2, 2)), axis=1).reshape(count, 4)
        pictures.append(Regions(features, boxes, 100, 100))
    questions = ["what is it", "what is it not"] * PICTURES
    table = pa.table(
        {
            "image_id": [str(n // 2) for n in range(2 * PICTURES)],
            "question": questions,
            "answer": [(n // 2 + n % 2) % 4 for n in range(2 * PICTURES)],
            "choices": pa.nulls(2 * PICTURES, pa.list_(pa.string())),
        }
    )
    with stored_pictures(pictures) as store:
        yield with_token_ids(table, encode(questions, WORDS, 5, "mcan")), store


class Training:
    """As the train stage does it, with a validation after every epoch."""

    def __init__(self, name, data, hardware, epochs=EPOCHS, folder=None, between=None):
        (table, store), self.folder = data, folder or Path(tempfile.mkdtemp(dir="."))
        changes = [f"model.name={name}", "model.descriptions=file", f"train.epochs={epochs}"]
        params = compose("demo", [*changes, "train.batch_size=16", "train.learning_rate=0.001"])
        model, settings = ModelSettings.read(params), TrainSettings.read(params)
        sizes = Sizes(len(WORDS), 8, 16, len(ANSWERS), description_words=len(WORDS))
        Path("own.py").write_text(OWN_CODE)
        code = CustomCode.named(OWN).load() if model.is_custom else None
        torch.manual_seed(0)
        network = build_network(model, sizes, torch.randn(len(WORDS), 8), code)
        manifest = ModelManifest(
            model=model.as_read(),
            sizes=sizes,
            tokeniser="mcan",
            max_tokens=5,
            extractor=store.manifest.extractor,
            train=settings.model_dump(),
            commonest_answer="ant",
            provenance={},
            words=WORDS,
            answers=ANSWERS,
            description_words=WORDS,
        )
        manifest.code = {"own.py": OWN_CODE} if code else {}
        seen = fingerprints(Examples.of(table, store), WORDS, {})
        self.model, self.validated = SavedModel(manifest, network, seen), []
        answerer = Classifier(self.model, hardware, DESCRIBED)

        def validate():
            if between:
                between(network)
            self.validated.append(copy_of(network.state_dict()))
            self.answers = answerer.best(table, store)
            return float(np.mean(np.array(ANSWERS)[table["answer"]] == self.answers))

        texts = texts_to_read(model, table, store, DESCRIBED)
        examples = Examples.of(table, store, self.model.reader.read(texts, True) if texts else None)
        right = pa.array([[answer] for answer in table["answer"].to_pylist()])
        targets = Targets(right, pa.array([[1.0]] * len(table)), len(ANSWERS))
        checkpoint = Checkpoint(self.folder)
        curve = loop.train(network, examples, targets, settings, hardware, validate, checkpoint)
        self.losses = [row["loss"] for row in curve]


def copy_of(weights):
    return {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}


def logits_of(model, data):
    table, store = data
    ids, questions = (table[name].to_pylist() for name in ("image_id", "question"))
    model.network.eval()
    pictures, described = [store[n] for n in ids], [DESCRIBED[n] for n in ids]
    return explain(model, questions, pictures, [], 1, described)[1].logits


def assert_one_set_of_weights(training):
    """Every epoch changes them, and the last that were validated are checkpointed and saved."""
    recurrent = [name for name in training.validated[0] if "weight_hh" in name]
    assert recurrent
    for before, after in zip(training.validated, training.validated[1:], strict=False):
        assert not [name for name in recurrent if torch.equal(before[name], after[name])]
    training.model.save(training.folder / "model")
    saved = safetensors.torch.load_file(training.folder / "model/weights.safetensors")
    with np.load(training.folder / "checkpoint.npz") as arrays:
        checkpointed = {name: torch.from_numpy(arrays[name]) for name in saved}
    for weights in (saved, checkpointed):
        torch.testing.assert_close(weights, training.validated[-1], atol=0, rtol=0)


@pytest.mark.parametrize("mode", ["captured", "eager"])
@pytest.mark.parametrize("name", [*NAMES, OWN])
def test_a_model_trains_resumes_and_reloads_as_on_a_cpu(name, mode, device, data, monkeypatch):
    expected = Training(name, data, CPU)
    choose_mode(mode, device, monkeypatch)
    whole = Training(name, data, device)
    assert_one_set_of_weights(whole)
    assert whole.losses[-1] < whole.losses[0]
    # Counter's last loss is 1.78 or 1.90 on one CPU too, by a change of 1e-7 to its first weights.
    steady = slice(-1 if name == "counter" else None)
    assert whole.losses[steady] == pytest.approx(expected.losses[steady], rel=0.02)

    half = Training(name, data, device, EPOCHS // 2)
    resumed = Training(name, data, device, folder=half.folder)
    assert len(resumed.validated) == EPOCHS // 2
    assert_one_set_of_weights(resumed)
    assert resumed.losses == pytest.approx(whole.losses, rel=0.02 if device.on_gpu else 0)

    reloaded = SavedModel.load(whole.folder / "model", name)  # on the CPU
    logits = logits_of(reloaded, data)
    torch.testing.assert_close(logits_of(whole.model, data), logits, atol=2e-3, rtol=0)
    chosen = logits[range(len(logits)), [ANSWERS.index(answer) for answer in whole.answers]]
    torch.testing.assert_close(chosen, logits.amax(1), atol=4e-3, rtol=0)


@pytest.mark.parametrize("mode", ["captured", "eager"])
def test_weights_that_move_between_epochs_are_followed(mode, device, data, monkeypatch):
    expected = Training("cross_memory", data, CPU)
    choose_mode(mode, device, monkeypatch)
    moved = Training("cross_memory", data, device, between=lambda net: net.to(device.device))
    assert_one_set_of_weights(moved)
    assert moved.losses == pytest.approx(expected.losses, rel=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_bfloat16_trains_as_float32_does(name, device, data, monkeypatch):
    expected = Training(name, data, CPU)
    choose_mode("captured", device, monkeypatch)
    reduced = Training(name, data, replace(device, dtype=torch.bfloat16))
    assert_one_set_of_weights(reduced)
    assert reduced.losses == pytest.approx(expected.losses, rel=0.1)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_compiled_layers_train_as_plain_ones_do(device, data, monkeypatch, capsys):
    expected = Training("cross_memory", data, CPU)
    monkeypatch.setattr(capture, "STEPS_THAT_REPAY_COMPILING", 0)
    compiled = Training("cross_memory", data, device)
    assert "cannot compile" not in capsys.readouterr().out
    assert_one_set_of_weights(compiled)
    assert compiled.losses == pytest.approx(expected.losses, rel=0.02)


def noisy_pictures(count):
    pixels = np.random.default_rng(0).integers(256, size=(count, 8, 8, 3), dtype=np.uint8)
    return [Image.fromarray(one).resize((90, 70)) for one in pixels]


def test_the_captioner_trains_and_resumes_as_on_a_cpu(device):
    def perplexities(hardware, folder, epochs):
        changes = [f"captioner.train.epochs={epochs}", "captioner.train.batch_size=4"]
        settings = CaptionerSettings.read(compose("demo", changes))
        torch.manual_seed(0)
        network = MultimodalRnn(ScratchNetwork(True), "gru", settings.layers, len(WORDS))
        checkpoint = Checkpoint(Path(folder))
        curve = train_captioner(network, examples, examples, settings.train, hardware, checkpoint)
        return [row["val_perplexity"] for row in curve]

    with stored_pictures(list(map(VggStem("scratch", CPU), noisy_pictures(8)))) as store:
        sentences = [WORDS[2 : 4 + n % 3] for n in range(8)]
        examples = CaptionExamples.of(store, list(store), sentences, WORDS)
        expected = perplexities(CPU, "cpu", EPOCHS)
        perplexities(device, "device", EPOCHS // 2)
        assert perplexities(device, "device", EPOCHS) == pytest.approx(expected, rel=0.05)
    assert expected[-1] < expected[0]


def test_a_zip_is_read_by_one_thread_and_extracted_as_on_a_cpu(device, monkeypatch):
    def extracted(hardware, folder):
        monkeypatch.chdir(tempfile.mkdtemp(dir=home))  # with no features kept from before
        grid = {"network": "resnet18.a1_in1k", "size": 64, "cells": 2}
        extractor = GridExtractor(grid, hardware, home)
        pictures = all_pictures(Input("images", str(home / "pictures.zip")))
        extract_store(home / folder, pictures, extractor, "float32", FaultPolicy(True, ""))
        return FeatureStore(home / folder)

    def read(archive, member, plain=zipfile.ZipFile.read):
        readers.add(threading.current_thread())
        return plain(archive, member)

    home, readers = Path.cwd(), set()
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), "grid.safetensors")
    with zipfile.ZipFile("pictures.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("damaged.png", "no picture")
        for n, picture in enumerate(noisy_pictures(40)):
            picture.save(data := io.BytesIO(), "PNG")
            archive.writestr(f"{n}.png", data.getvalue())
    expected = extracted(CPU, "cpu")
    monkeypatch.setattr(Hardware, "on_gpu", True)
    monkeypatch.setattr(Hardware, "__str__", Hardware.__repr__)  # a CPU has no GPU's name
    monkeypatch.setattr(zipfile.ZipFile, "read", read)
    found = extracted(device, "device")
    assert readers == {threading.current_thread()}
    assert (list(found), list(found.manifest.skipped)) == (list(expected), ["damaged.png"])
    for name, regions in expected.items():
        np.testing.assert_allclose(found[name].features, regions.features, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("tiny", [tiny_siglip, tiny_blip, tiny_timm])
def test_an_encoder_extracts_as_on_a_cpu_whatever_its_batch_mates(tiny, device):
    settings = {"network": str(tiny("encoder")), "layer": -2, "size": 96, "cells": 3}
    pictures = noisy_pictures(5)
    expected = [regions.features for regions in map(EncoderExtractor(settings, CPU), pictures)]
    for dtype, error in ((torch.float32, 1e-4), (torch.bfloat16, 0.1)):
        extractor = EncoderExtractor(settings, replace(device, dtype=dtype))
        extractor.batch_size = 16
        together = [regions.features for regions in extractor.extract(pictures)]
        np.testing.assert_array_equal(together, [extractor(one).features for one in pictures])
        assert np.linalg.norm(np.subtract(together, expected)) < error * np.linalg.norm(expected)


@pytest.mark.parametrize("mode", ["captured", "eager"])
def test_a_model_of_pretrained_encoders_trains_as_on_a_cpu(mode, device, data, monkeypatch):
    def trained(hardware):
        monkeypatch.setenv("VQA_DEVICE", hardware.device.type)
        monkeypatch.chdir(tempfile.mkdtemp(dir=blip.parent))  # with nothing kept from before
        encoder, ids = question_encoder(Pretrained.named("", str(blip))), table["image_id"]
        tokens = ImageTokens(ids.to_pylist(), lambda key: np.resize(store[key].features, (17, 16)))
        states = encoder.states(table["question"].to_pylist(), 9, tokens, keep=True)
        examples = replace(Examples.of(table, store), states=states)
        torch.manual_seed(0)
        sizes = Sizes(2, 2, 16, len(ANSWERS), state_width=16, has_pooled=True, embeds_answers=True)
        network = build_network(ModelSettings.read(params), sizes)
        network.meanings.know(embed_answers(Pretrained.named("", str(siglip)), ANSWERS, 16))
        fit_statistics(network, examples)
        right = pa.array([[answer] for answer in table["answer"].to_pylist()])
        targets = Targets(right, pa.array([[1.0]] * len(table)), len(ANSWERS))
        validated, scores = [], iter([1, 3, 2, 0])

        def validate():
            validated.append(copy_of(network.state_dict()))
            return next(scores)

        settings, checkpoint = TrainSettings.read(params), Checkpoint(Path())
        curve = loop.train(network, examples, targets, settings, hardware, validate, checkpoint)
        torch.testing.assert_close(copy_of(network.state_dict()), validated[1], atol=0, rtol=0)
        return [row["loss"] for row in curve]

    changes = ["model.dropout=0", "model.input_dropout=0", "train.batch_size=16"]
    (table, store), params = data, compose("table", [*changes, f"train.epochs={EPOCHS}"])
    blip, siglip = tiny_blip("blip").resolve(), tiny_siglip("siglip").resolve()
    expected = trained(CPU)
    choose_mode(mode, device, monkeypatch)
    assert trained(device) == pytest.approx(expected, rel=0.02)
    assert trained(replace(device, dtype=torch.bfloat16)) == pytest.approx(expected, rel=0.1)
    assert expected[-1] < expected[0]


def test_float32_has_all_its_digits_in_convolutions_and_recurrent_layers(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)  # as torch starts
    choose_hardware("float32")
    assert not torch.backends.cudnn.allow_tf32
    torch.manual_seed(0)
    for layer, shape in (
        (nn.Conv2d(256, 256, 3), (4, 256, 16, 16)),
        (nn.LSTM(512, 512), (4, 64, 512)),
    ):
        x = torch.randn(shape)
        exact = layer.double()(x.double())[0].float()
        found = layer.float().to(device.device)(x.to(device.device))[0].cpu()
        torch.testing.assert_close(found, exact, atol=5e-5, rtol=0)


def test_batches_pass_through_no_shared_memory(data, monkeypatch):
    monkeypatch.setenv("VQA_WORKERS", "4")
    examples, order = Examples.of(*data), list(np.arange(64).reshape(16, 4))
    for (batch, _), questions in zip(load_batches(examples, order, CPU), order, strict=True):
        assert not batch.features.is_shared()
        assert torch.equal(batch.features, examples.batch(questions, None).features)


def test_these_tests_need_nothing_that_a_bare_host_lacks():
    absent = (
        "dvc",
        "detectron2",
        "gensim",
        "gradio",
        "playwright",
        "pycocoevalcap",
        "imagehash",
        "cv2",
    )
    code = (
        f"import sys, pytest; sys.modules.update(dict.fromkeys({absent})); "
        "sys.exit(pytest.main(['-m', 'gpu', '-n0', '--collect-only', '-q', '-pno:dvc-testing']))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_compiled_layers_train_as_plain_ones_do" in done.stdout
