"""The `dataset` section."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import NonNegativeInt, PositiveInt

from vqa_pipeline.console import InputError
from vqa_pipeline.inputs import Input
from vqa_pipeline.params import Settings, Split

SCENES = Path("data/scenes")


class SplitFiles(Settings):
    questions: str | None
    annotations: str | None
    images: str | None


class SceneSettings(Settings):
    train: PositiveInt
    val: PositiveInt
    test: NonNegativeInt
    boxed: NonNegativeInt
    seed: NonNegativeInt


class DatasetSettings(Settings):
    section = "dataset"

    format: Literal["scenes", "vqa"]
    root: str
    train: SplitFiles
    val: SplitFiles
    test: SplitFiles
    scenes: SceneSettings

    def splits(self) -> list[str]:
        return [split for split in get_args(Split) if self.input(split, "questions")]

    def input(self, split: str, role: str) -> Input | None:
        """A split's `questions`, `annotations` or `images`, if it has them."""
        if self.format == "scenes":
            if not getattr(self.scenes, split) or (split, role) == ("test", "annotations"):
                return None
            return scene_input(split, role)
        location = getattr(getattr(self, split), role)
        return None if location is None else Input(f"dataset.{split}.{role}", location, self.root)

    def required(self, split: str, role: str) -> Input:
        source = self.input(split, role)
        if source is None:
            raise InputError(f"dataset.{split}.{role} is null, but the {split} split needs it")
        return source

    def question_files(self) -> list[Input]:
        if self.format == "scenes":
            return []
        roles = ("questions", "annotations")
        return [
            file for split in self.splits() for role in roles if (file := self.input(split, role))
        ]


def scene_input(split: str, role: str) -> Input:
    # Absolute, because an experiment's copy of the workspace draws scenes of its own.
    name = split if role == "images" else f"{split}_{role}.json"
    return Input("dataset.scenes", str(SCENES.absolute() / name))
