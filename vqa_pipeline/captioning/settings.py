"""The `captions` and `captioner` sections."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import OneOrMore, Precision, Rate, Settings, as_list
from vqa_pipeline.training.settings import Optimisation

DATA = Path("data/captioning")
SPLITS = ("train", "val", "test")
MOST_BEAMS = 100


class CaptionFiles(Settings):
    captions: str | None
    images: OneOrMore | None


class Sample(Settings):
    val: PositiveInt | None
    test: PositiveInt | None


class CaptionScenes(Settings):
    train: PositiveInt
    val: PositiveInt
    test: NonNegativeInt
    seed: NonNegativeInt

    def folder(self) -> Path:
        from vqa_pipeline.datasets.scenes.files import drawn, write_captioned_scenes

        return drawn(self, write_captioned_scenes)

    def input(self, name: str) -> Input:
        return Input("captions.scenes", str(self.folder() / name))


class CaptionSettings(Settings):
    section = "captions"

    format: Literal["files", "scenes"]
    root: str
    train: CaptionFiles
    val: CaptionFiles
    test: CaptionFiles
    holdout: Annotated[float, Field(ge=0, lt=1)]
    sample: Sample
    scenes: CaptionScenes

    @property
    def numbers_pictures(self) -> bool:
        return False

    def files(self) -> dict[str, Input]:
        """By split."""
        if self.format == "scenes":
            return {s: self.scenes.input(f"{s}.json") for s in SPLITS if getattr(self.scenes, s)}
        if not self.train.captions:
            raise InputError("captions.train.captions is null")
        named = {split: getattr(self, split).captions for split in SPLITS}
        return {s: Input(f"captions.{s}.captions", at, self.root) for s, at in named.items() if at}

    def inputs(self) -> list[Input]:
        """All of the user's files and folders that this section names."""
        places = [*self.files().values(), *(place for s in SPLITS for place in self.images(s))]
        return list(dict.fromkeys(places))

    def home_of(self, split: str) -> str:
        """The split whose `images` hold this one's pictures."""
        is_apart = getattr(self, split).images not in (None, self.train.images)
        return split if is_apart or self.format == "scenes" else "train"

    def images(self, split: str) -> list[Input]:
        if self.format == "scenes":
            return [self.scenes.input(split)]
        home = self.home_of(split)
        if not (places := as_list(getattr(self, home).images)):
            raise InputError("captions.train.images is null")
        return [Input(f"captions.{home}.images", place, self.root) for place in places]


class PictureSettings(Settings):
    network: Annotated[str, Field(pattern=r"^(vgg16\.tv_in1k(@.+)?|scratch)$")]
    precision: Precision
    unreadable: Literal["stop", "skip"]


class WordSettings(Settings):
    max_words: Annotated[int, Field(ge=1, le=512)]
    min_count: PositiveInt


class LayerSettings(Settings):
    first_embedding: PositiveInt
    second_embedding: PositiveInt
    recurrent: PositiveInt
    multimodal: PositiveInt
    dropout: Rate


class CaptionTraining(Optimisation):
    optimiser: Literal["sgd", "adam", "adamax"]


class CaptionEvaluation(Settings):
    split: Literal["val", "test"]
    meteor: bool
    seed: NonNegativeInt


class CaptionerSettings(Settings):
    section = "captioner"

    cbam: bool
    recurrence: Literal["gru", "rnn"]
    picture: PictureSettings
    words: WordSettings
    layers: LayerSettings
    train: CaptionTraining
    beam: Annotated[int, Field(ge=1, le=MOST_BEAMS)]
    evaluate: CaptionEvaluation
