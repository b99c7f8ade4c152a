"""vqa download"""

from vqa_pipeline.captioning.settings import CaptionerSettings, CaptionSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.faster_rcnn.settings import DetectorSettings
from vqa_pipeline.extractors.settings import FeatureSettings
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.settings import ModelSettings
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.sources import Plan


def download_everything() -> None:
    params = read_yaml(PARAMS)
    plan, detector, model = Plan.of(params), DetectorSettings.read(), ModelSettings.read()
    inputs = [*(source for sources in plan.inputs.values() for source in sources), *plan.pictures]
    networks = _caption_network() if model.descriptions == "captions" else {}
    if plan.detector_source == "train" and detector.training.start:
        networks["detector.training.start"] = detector.training.start
    if plan.feature_source == "grid" and plan.detector_source != "saved":
        features = FeatureSettings.read()
        features = features.as_used_by(plan.saved_extractor) if plan.saved_extractor else features
        networks["features.grid.network"] = features.grid.network
    _download(inputs, networks, model.pretrained_encoder)


def download_for_captioning() -> None:
    _download(CaptionSettings.read().inputs(), _caption_network(), None)


def _caption_network() -> dict[str, str]:
    name = CaptionerSettings.read().picture.network
    return {} if name == "scratch" else {"captioner.picture.network": name}


def _download(inputs: list[Input], networks: dict[str, str], encoder: str | None) -> None:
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
    if encoder:
        from vqa_pipeline.batching.text_encoder import TextEncoder

        print(f"model.text_encoder: {TextEncoder.named(encoder).folder}")
    if faults:
        raise InputError(". ".join(faults))
    print("Everything that params.yaml needs from the network is here.")
