"""vqa download"""

from vqa_pipeline.captioning.settings import CaptionerSettings, CaptionSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.sources import resolve_sources


def download_everything() -> None:
    sources, model = resolve_sources(read_yaml(PARAMS)), ModelSettings.read()
    networks = _caption_network() if model.descriptions == "captions" else {}
    if sources.detector == "train" and (start := DetectorSettings.read().training.start):
        networks["detector.training.start"] = start
    if sources.features.reads_pictures and not sources.detector:
        from vqa_pipeline.cli.extract import workspace_extractor

        print(f"The extractor is here: {workspace_extractor().identity.settings}")
    if sources.initial:
        from vqa_pipeline.inference.saved_model import SavedModel

        SavedModel.load(sources.initial.path(), model.name)  # which fetches its own
    _download(sources.inputs(), networks, {} if sources.initial else model.encoders)


def download_for_captioning() -> None:
    _download(CaptionSettings.read().inputs(), _caption_network(), {})


def _caption_network() -> dict[str, str]:
    name = CaptionerSettings.read().picture.network
    return {} if name == "scratch" else {"captioner.picture.network": name}


def _download(
    inputs: list[Input], networks: dict[str, str], encoders: dict[str, str | None]
) -> None:
    faults = []
    for source in {source.whole: source for source in inputs if source.is_remote}.values():
        try:
            print(f"{source.parameter}: {source.path()}")
        except InputError as error:  # one dead address should not hold up the other files
            faults.append(str(error))
    for parameter, name in networks.items():
        from vqa_pipeline.extractors.imagenet import load_imagenet

        _, pinned = load_imagenet(name, parameter)
        print(f"{parameter}: {pinned} is in Hugging Face's cache")
    for parameter, encoder in encoders.items():
        if encoder:
            print(f"{parameter}: {Pretrained.named(parameter, encoder).folder}")
    if faults:
        raise InputError(". ".join(faults))
    print("Everything that params.yaml needs from the network is here.")
