"""Train the answering model, and write its folder and its curves."""

from pathlib import Path

import pyarrow as pa
import torch

from vqa_pipeline.inference.manifest import CAPTIONER_FOLDER, DETECTOR_FOLDER
from vqa_pipeline.io.files import link_outputs
from vqa_pipeline.io.paths import CAPTIONER_FILES, DETECTOR_FILES
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.pipeline.runner import checkpoint_folder, run_stage
from vqa_pipeline.runtime.checkpoints import Checkpoint
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.runtime.distributed import Rank, launch, process_group, wants_launching
from vqa_pipeline.training.frozen_parts import carry_vision_encoder
from vqa_pipeline.training.loop import train
from vqa_pipeline.training.settings import TrainSettings
from vqa_pipeline.training.setup import CAPTIONER, set_up
from vqa_pipeline.training.trainer import best_epoch, write_curve

OUT = Path("data/model")


def main() -> None:
    if wants_launching():
        launch(f"{__package__}.train")
        return
    model, settings = ModelSettings.read(), TrainSettings.read()
    hardware = choose_hardware(settings.precision)
    machine = (hardware.device.type, hardware.precision, torch.__version__)
    with checkpoint_folder("train", *machine) as folder, process_group(hardware.on_gpu):
        fitted, examples, targets, validate = set_up(model, settings, hardware)
        pa.default_memory_pool().release_unused()  # the tables are no longer needed
        network, ranks = fitted.network, Rank.current().count
        weights = sum(tensor.numel() for tensor in network.parameters() if tensor.requires_grad)
        place = f"{hardware}, in each of {ranks} processes" if ranks > 1 else hardware
        print(f"Training {weights:,} weights on {len(examples):,} questions, on {place}")
        curve = train(network, examples, targets, settings, hardware, validate, Checkpoint(folder))
        if Rank.current().index:
            return
        fitted.manifest.best_epoch = best_epoch(curve) if validate and settings.patience else None
        fitted.save(OUT)
        # With these, the folder can answer about new pictures wherever it is copied to.
        link_outputs(Path("data/detector"), OUT / DETECTOR_FOLDER, DETECTOR_FILES)
        start = settings.initial_model()
        carry_vision_encoder(examples.store, start.path() if start else None, OUT)
        captioner = CAPTIONER if network.settings.description_source == "captions" else None
        link_outputs(captioner, OUT / CAPTIONER_FOLDER, CAPTIONER_FILES)
        write_curve(Path("metrics/training.csv"), curve, "val_accuracy")


if __name__ == "__main__":
    run_stage("train", main)
