"""Answering a validation set at the paper's size, from the stored features to the answers."""

import numpy as np
import pyarrow as pa
import torch

from benchmarks.plain_model import PlainModel
from benchmarks.timing import Row, compare
from benchmarks.workload import BATCH_SIZE, MAX_TOKENS, SIZES, Workload, paper_settings
from vqa_pipeline.inference.classifier import Classifier
from vqa_pipeline.inference.manifest import ModelManifest
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.parquet import with_token_ids
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.runtime.device import choose_hardware

QUESTIONS = {"cpu": 192, "cuda": 8192}


def predict(rounds: int, precision: str) -> Row:
    settings, hardware = paper_settings(), choose_hardware(precision)
    torch.manual_seed(0)
    network = CrossMemoryModel(settings, SIZES)
    plain = PlainModel(settings, SIZES).to(hardware.device).eval()
    count = QUESTIONS[hardware.device.type]
    work, answers = Workload.generate(1, count), [str(n) for n in range(SIZES.answers)]
    padded = [work.padded(some) for some in np.arange(count).reshape(-1, BATCH_SIZE)]

    @torch.no_grad()
    def baseline(_: int) -> list[str]:
        logits = [plain(*(tensor.to(hardware.device) for tensor in batch)) for batch in padded]
        return [answers[index] for index in torch.cat(logits).argmax(-1).tolist()]

    with work.stored() as (examples, _):
        manifest = ModelManifest(
            model=settings.model_dump(),
            sizes=SIZES,
            tokeniser="mcan",
            max_tokens=MAX_TOKENS,
            extractor=examples.store.manifest.extractor,
            train={"splits": []},
            commonest_answer=answers[0],
            provenance={},
            words=[],
            answers=answers,
        )
        table = pa.table({"image_id": list(examples.store), "choices": pa.nulls(count)})
        table = with_token_ids(table, work.token_ids)
        model = SavedModel(manifest, network, pa.table({}))

        def ours(_: int) -> list[str]:
            return Classifier(model, hardware).best(table, examples.store)

        return compare("predict", ours, baseline, rounds, f"s/{count} questions", hardware)
