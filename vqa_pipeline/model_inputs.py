"""The user's files that the `model` section names."""

from pathlib import Path

from vqa_pipeline.console import InputError
from vqa_pipeline.inputs import Input
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.own_code import OwnCode

ENCODER_FILES = [
    *("config.json", "model*.safetensors*", "tokenizer*", "*tokens*.json"),
    *("vocab.*", "merges.txt", "s*piece*.model"),
]


def model_inputs(settings: ModelSettings) -> list[Input]:
    if settings.is_own:
        files = OwnCode.named(settings.name).files().items()
        return [Input("model.name", str(path), telling_name=name) for name, path in files]
    folder = settings.pretrained_encoder and local_encoder(settings.pretrained_encoder)
    return [Input("model.text_encoder", str(f)) for f in encoder_files(folder)] if folder else []


def local_encoder(name: str) -> Path | None:
    source = Input("model.text_encoder", name)
    return source.path() if not source.is_remote and source.is_here else None


def encoder_files(folder: Path) -> list[Path]:
    files = sorted({file for pattern in ENCODER_FILES for file in folder.glob(pattern)})
    if folder / "config.json" not in files or not any("safetensors" in f.name for f in files):
        raise InputError(f"model.text_encoder ({folder}) needs config.json and model.safetensors")
    return files
